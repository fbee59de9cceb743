#include "server/jupyter/call.h"

#include "server/jupyter/channel.h"
#include "server/jupyter/outputs.h"
#include "server/jupyter/verbs.h"
#include "server/routing/permit.h"

/* Drafting */

struct buffer *call_draft(struct call *call, const char *channel, const char *type)
{
    struct message *message = message_begin(call->session->id, call->request.header, channel, type);
    list_append(&call->drafts, &message->node);
    return &message->text;
}

struct buffer *call_draft_reply(struct call *call)
{
    OWNED_STRING type =
        xasprintf("%.*sreply", (int)verbs_stem_length(call->request.type), call->request.type);
    return call_draft(call, call->request.on_control ? "control" : "shell", type);
}

void call_reply(struct call *call, json_t *content)
{
    OWNED_JSON owned = content;
    OWNED_STRING text = json_dumps(owned, JSON_COMPACT);
    buffer_puts(call_draft_reply(call), text != NULL ? text : "{}");
}

void call_audit_refusal(const struct call *call)
{
    audit_refusal(&(struct deed){
        "request.refuse", call->client->key_id, call->session->tenant, call->session->id,
        &call->error, .detail = json_pack("{s:s}", "route", "GET /api/kernels/{id}/channels") });
}

bool call_refuse(struct call *call)
{
    struct buffer *out = call_draft_reply(call);
    buffer_puts(out, "{\"status\":\"error\",");
    outputs_put_refusal(call, out);
    buffer_puts(out, "}");
    return true;
}

static void draft_status(struct call *call, const char *state)
{
    buffer_printf(call_draft(call, "iopub", "status"), "{\"execution_state\":\"%s\"}", state);
}

static void send_drafts(struct call *call, bool paced)
{
    list_for_each (message, &call->drafts, struct message, node) {
        list_remove(&message->node);
        message_seal(message);
        if (message->is_broadcast) {
            channel_broadcast(call->channel, message, paced ? call->client : NULL);
        } else {
            client_post(call->client, message, paced);
            message_unref(message);
        }
    }
}

/* Steps */

static void run_writer(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->writer(call);
}

static void on_written(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->working = false;
    channel_wake(call->channel);
}

void call_write(struct call *call, size_t bytes, call_writer *writer)
{
    call->writer = writer;
    call->working = bytes > ON_LOOP_BYTES;
    if (call->working)
        work_submit(LANE_JSON, &call->job, run_writer, on_written);
    else
        writer(call);
}

static bool take_step(struct call *call)
{
    call_step *step = call->step;
    call->step = NULL;
    if (step(call))
        return true;
    call->step = step;
    return false;
}

bool call_advance(struct call *call)
{
    if (call->working)
        return false;
    if (!call->begun)
        draft_status(call, "busy");
    call->begun = true;
    send_drafts(call, true);
    if (call->step != NULL)
        return !client_is_behind(call->client) && take_step(call);
    draft_status(call, "idle");
    send_drafts(call, true);
    call->over = true;
    return true;
}

void call_free(struct call *call)
{
    incoming_drop(&call->request);
    buffer_drop(&call->answer);
    client_unref(call->client);
    free(call);
}

/* Arriving */

/* In one step. Clients believe the last status that they hear, so a running call is then recalled.
 */
static void answer_at_once(struct call *call, call_step *step)
{
    draft_status(call, "busy");
    step(call);
    draft_status(call, "idle");
    send_drafts(call, false);
    const struct call *first = list_first(&call->channel->calls, struct call, node);
    if (first != NULL && first->begun)
        channel_announce(call->channel, first->request.header, "busy");
}

static void turn_away(struct call *call, const struct verb *verb)
{
    call_audit_refusal(call);
    answer_at_once(call, verb->refuse);
}

/* Returns whether the channel has taken it. */
static bool dispatch(struct call *call)
{
    const struct verb *verb = verbs_find(call->request.type);
    call->step = verb->answer;
    if (verb->timing == TIMING_UNANNOUNCED)
        verb->answer(call);
    else if (verb->timing == TIMING_AT_ONCE)
        answer_at_once(call, verb->answer);
    else if (permit_spend(call->client->key_id, &call->client->permit, &call->error) &&
             channel_enqueue(call->channel, call, &call->error))
        return true;
    else
        turn_away(call, verb);
    return false;
}

static void parse(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->failed =
        !incoming_parse(&call->request, buffer_slice(&call->raw), call->binary, &call->error);
    buffer_drop(&call->raw);
}

/* What has no header cannot be answered, and to ignore it would leave its sender waiting. */
static void on_parsed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    if (call->failed)
        client_dismiss(call->client, CLOSE_BAD_DATA, call->error.message);
    if (call->failed || !dispatch(call))
        call_free(call);
}

static void on_parsed_by_worker(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    budget_set(&call->raw_charge, 0);
    if (call->client->socket != NULL)
        websocket_pause(call->client->socket, false);
    on_parsed(job);
}

void call_receive(struct client *client, struct buffer *message, bool binary)
{
    struct call *call = xcalloc(1, sizeof *call);
    call->client = client_ref(client);
    call->channel = client->channel;
    call->session = client->channel->session;
    call->raw = *message;
    call->binary = binary;
    list_init(&call->drafts);
    *message = (struct buffer){ 0 };

    if (call->raw.length <= ON_LOOP_BYTES) {
        parse(&call->job);
        on_parsed(&call->job);
        return;
    }
    call->raw_charge.account = client->channel->charge.account;
    budget_set(&call->raw_charge, call->raw.length);
    websocket_pause(client->socket, true);
    work_submit(LANE_JSON, &call->job, parse, on_parsed_by_worker);
}
