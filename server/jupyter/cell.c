/* An execute_request, as a cell of the session. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "server/json/text.h"
#include "server/jupyter/channel.h"
#include "server/jupyter/marks.h"
#include "server/jupyter/outputs.h"
#include "server/jupyter/verbs.h"
#include "server/limits/limits.h"
#include "server/session/steering.h"

enum { QUIET_MS = 50, QUIET_AFTER_MANY_MS = 250, MOST_HOLD_MS = 5000, MOST_EXPRESSIONS = 256 };

static json_t *expressions_of(const struct call *call)
{
    return json_object_get(call->request.content, "user_expressions");
}

static void drop_event(struct call *call)
{
    if (call->event != NULL)
        event_unref(call->event);
    call->event = NULL;
}

static bool finish(struct call *call)
{
    drop_event(call);
    if (call->follower.execution != NULL)
        follower_stop(&call->follower);
    return true;
}

/* Failing */

bool cell_refuse(struct call *call)
{
    call->count = call->session->kernel.count;
    outputs_refusal(call);
    return true;
}

/*
 * A notebook sends all of its cells without waiting, and one can fail sooner than the next arrives.
 * So a failure is kept back until the requests have stopped coming, and aborts them too. One that
 * a client sends after hearing of the failure is never aborted.
 */
static bool report_failure(struct call *call)
{
    if (call->stops_on_error) {
        int64_t quiet_ms = call->channel->call_count > 1 ? QUIET_AFTER_MANY_MS : QUIET_MS;
        int64_t due_us = MIN(call->channel->last_arrival_us + quiet_ms * 1000,
                             call->ended_us + MOST_HOLD_MS * 1000L);
        int64_t wait_us = due_us - clock_now_us();
        if (wait_us > 0) {
            channel_wake_in(call->channel, wait_us / 1000 + 1);
            return false;
        }
        channel_abort_waiting(call->channel);
    }
    call->step = finish;
    if (call->follower.execution == NULL)
        return cell_refuse(call);
    call_write(call, execution_bytes(call->follower.execution), outputs_failure);
    return true;
}

static bool begin_failing(struct call *call)
{
    call->ended_us = clock_now_us();
    call->step = report_failure;
    return true;
}

/* Succeeding */

/* The cell has worked even if its expressions could not be looked at. */
static void put_unevaluated(struct call *call, struct buffer *out)
{
    const char *name;
    json_t *code;
    const char *separator = "";
    buffer_puts(out, "{");
    json_object_foreach (expressions_of(call), name, code) {
        buffer_puts(out, separator);
        jtext_quote(out, slice_of(name));
        buffer_puts(out, ":{\"status\":\"error\",");
        outputs_put_refusal(call, out);
        buffer_puts(out, "}");
        separator = ",";
    }
    buffer_puts(out, "}");
}

static bool report_success(struct call *call)
{
    struct buffer *out = call_draft_reply(call);
    struct slice values = buffer_slice(&call->answer);
    buffer_printf(out,
                  "{\"status\":\"ok\",\"execution_count\":%" PRIu64
                  ",\"payload\":[],\"user_expressions\":",
                  call->count);
    if (call->failed)
        put_unevaluated(call, out);
    else
        buffer_add(out, values.data[0] == '{' ? values : slice_of("{}"));
    buffer_puts(out, "}");
    return finish(call);
}

static bool evaluate_expressions(struct call *call)
{
    call->step = report_success;
    if (json_object_size(expressions_of(call)) == 0)
        return true;

    const char *name;
    json_t *code;
    json_object_foreach (expressions_of(call), name, code)
        audit_record(&(struct deed){ "execution.evaluate", call->client->key_id,
                                     call->session->tenant, call->session->id,
                                     .code = fields_bytes(code) });
    questions_ask(call,
                  json_pack("{s:s, s:O}", "task", "evaluate", "expressions", expressions_of(call)),
                  report_success);
    return true;
}

/* Running */

static void on_news(struct follower *follower)
{
    channel_wake(CONTAINER_OF(follower, struct call, follower)->channel);
}

static bool follow(struct call *call)
{
    struct execution *execution = call->follower.execution;
    struct error unused;
    if (execution->prompt != PROMPT_NONE && client_has_left(call->client))
        steering_end_input(execution, &unused);

    drop_event(call);
    if ((call->event = follower_read(&call->follower)) == NULL)
        return false;
    call->count = execution->count > 0 ? execution->count : call->session->kernel.count;
    if (call->event->type != EVENT_DONE) {
        call->step = follow;
        call_write(call,
                   call->event->type == EVENT_STARTED ? execution->source.length
                                                      : call->event->bytes,
                   outputs_event);
        return true;
    }
    outputs_losses(call);
    return execution->status == STATUS_OK ? evaluate_expressions(call) : begin_failing(call);
}

bool cell_take_input(struct call *call)
{
    struct execution *execution = channel_cell(call->channel);
    if (execution == NULL)
        return true;

    /* Consoles send a control character for the end of input. */
    struct slice text = fields_bytes(json_object_get(call->request.content, "value"));
    struct error unused;
    if (text.data == NULL || slice_is(text, "\x04") || !steering_input(execution, text, &unused))
        steering_end_input(execution, &unused);
    return true;
}

/* Starting */

static bool check_expressions(json_t *expressions, struct error *err)
{
    const char *name;
    json_t *code;
    size_t bytes = 0;
    json_object_foreach (expressions, name, code) {
        if (!json_is_string(code))
            return fail(err, ERROR_INVALID_REQUEST,
                        "`content.user_expressions.%.100s` must be a string", name);
        bytes += strlen(name) + json_string_length(code);
    }
    return (json_object_size(expressions) <= MOST_EXPRESSIONS && bytes <= QUESTION_BYTES) ||
           fail(err, ERROR_TOO_LARGE,
                "`content.user_expressions` may have %d entries, of %zu bytes in all",
                MOST_EXPRESSIONS, QUESTION_BYTES);
}

static bool read_request(struct call *call, struct execution_request *order)
{
    const struct fields fields = call_fields(call);
    const char *code;
    json_t *expressions = NULL;
    bool listens = false;
    call->stops_on_error = true;
    if (!fields_flag(&fields, "stop_on_error", &call->stops_on_error) ||
        !fields_flag(&fields, "silent", &call->silent) ||
        !fields_flag(&fields, "allow_stdin", &listens) ||
        !fields_required_text(&fields, "code", &code) ||
        !fields_object(&fields, "user_expressions", &expressions) ||
        !check_expressions(expressions, &call->error))
        return false;
    call->stops_on_error &= !call->silent;
    *order = (struct execution_request){
        .code = slice_of(code),
        .manner = MANNER_WHOLE | (listens ? MANNER_LISTENS : 0),
        .timeout_s = limits.max_timeout_s,
        .max_output_chars = (size_t)limits.output_chars,
        .account = call->channel->charge.account,
        .by = call->client->key_id,
        .detached = true,
    };
    return true;
}

bool cell_execute(struct call *call)
{
    struct execution_request order;
    call->count = call->session->kernel.count;
    if (call->aborted) {
        call_reply(call, json_pack("{s:s}", "status", "aborted"));
        return true;
    }
    if (!read_request(call, &order) || !session_check_open(call->session, &call->error))
        return begin_failing(call);

    /* This is how a console learns the number of its next prompt. */
    if (call->silent && order.code.length == 0)
        return evaluate_expressions(call);

    struct execution *execution = session_execute(call->session, &order, &call->error);
    if (execution == NULL) {
        call_audit_refusal(call);
        return begin_failing(call);
    }
    call->follows_restart = mark_is_set(call->session, MARK_RESTARTED);
    mark_set(call->session, MARK_RESTARTED, false);
    call->follower.wake = on_news;
    follower_start(&call->follower, execution);
    call->step = follow;
    return true;
}
