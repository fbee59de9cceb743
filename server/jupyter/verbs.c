#include "server/jupyter/verbs.h"

#include "server/json/text.h"
#include "server/jupyter/channel.h"
#include "server/jupyter/marks.h"
#include "server/jupyter/specs.h"
#include "server/routing/permit.h"

static bool describe_kernel(struct call *call)
{
    call_reply(call, specs_kernel_info(call->session));
    return true;
}

static bool interrupt(struct call *call)
{
    channel_interrupt(call->session);
    call_reply(call, json_pack("{s:s}", "status", "ok"));
    return true;
}

static void on_restarted(struct waiter *waiter, const struct error *err)
{
    free(waiter); /* If no kernel could be started, the next cell says so. */
}

static bool shut_down(struct call *call)
{
    const struct fields fields = call_fields(call);
    const struct client *client = call->client;
    bool restarts = false;
    if (!fields_flag(&fields, "restart", &restarts) ||
        (!restarts && !permit_check(&client->permit, MAY_MANAGE, &call->error)) ||
        !permit_spend(client->key_id, &client->permit, &call->error) ||
        !session_check_open(call->session, &call->error)) {
        call_audit_refusal(call);
        return call_refuse(call);
    }

    const char *content =
        restarts ? "{\"status\":\"ok\",\"restart\":true}" : "{\"status\":\"ok\",\"restart\":false}";
    buffer_puts(call_draft_reply(call), content);
    buffer_puts(call_draft(call, "iopub", "shutdown_reply"), content);
    if (restarts) {
        struct waiter *waiter = xcalloc(1, sizeof *waiter);
        waiter->done = on_restarted;
        mark_set(call->session, MARK_RESTARTED, true);
        session_restart(call->session, call->client->key_id, waiter);
    } else {
        session_end(call->session, call->client->key_id, "its kernel was shut down", 0, NULL);
    }
    return true;
}

static bool list_no_history(struct call *call)
{
    call_reply(call, json_pack("{s:s, s:[]}", "status", "ok", "history"));
    return true;
}

static bool list_no_comms(struct call *call)
{
    call_reply(call, json_pack("{s:s, s:{}}", "status", "ok", "comms"));
    return true;
}

/* As a kernel must, when it does not know the target. */
static bool close_comm(struct call *call)
{
    enum { MOST_ID_BYTES = 1024 };
    const json_t *id = json_object_get(call->request.content, "comm_id");
    if (!json_is_string(id) || json_string_length(id) > MOST_ID_BYTES)
        return true;
    struct buffer *out = call_draft(call, "iopub", "comm_close");
    buffer_puts(out, "{\"data\":{},\"comm_id\":");
    jtext_quote(out, slice_of(json_string_value(id)));
    buffer_puts(out, "}");
    return true;
}

/* Only a request has a reply. */
static bool decline(struct call *call)
{
    const char *type = call->request.type;
    error_set(&call->error, ERROR_UNSUPPORTED, "warmcell does not support %.100s", type);
    return type[verbs_stem_length(type)] == '\0' || call_refuse(call);
}

static const struct verb verbs[] = {
    { "execute_request", TIMING_IN_TURN, cell_execute, cell_refuse },
    { "complete_request", TIMING_IN_TURN, questions_complete, call_refuse },
    { "inspect_request", TIMING_IN_TURN, questions_inspect, call_refuse },
    { "is_complete_request", TIMING_IN_TURN, questions_is_complete, call_refuse },
    { "kernel_info_request", TIMING_AT_ONCE, describe_kernel, NULL },
    { "interrupt_request", TIMING_AT_ONCE, interrupt, NULL },
    { "shutdown_request", TIMING_AT_ONCE, shut_down, NULL },
    { "history_request", TIMING_AT_ONCE, list_no_history, NULL },
    { "comm_info_request", TIMING_AT_ONCE, list_no_comms, NULL },
    { "comm_open", TIMING_AT_ONCE, close_comm, NULL },
    { "input_reply", TIMING_UNANNOUNCED, cell_take_input, NULL },
    { NULL, TIMING_AT_ONCE, decline, NULL },
};

const struct verb *verbs_find(const char *type)
{
    const struct verb *verb = verbs;
    while (verb->type != NULL && strcmp(verb->type, type) != 0)
        verb++;
    return verb;
}

size_t verbs_stem_length(const char *type)
{
    static const char ending[] = "request";
    size_t length = strlen(type);
    bool has_ending =
        length >= strlen(ending) && strcmp(type + length - strlen(ending), ending) == 0;
    return has_ending ? length - strlen(ending) : length;
}
