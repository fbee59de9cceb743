#include "server/jupyter/outputs.h"

#include <inttypes.h>

#include "server/json/text.h"
#include "server/session/advice.h"

static void draft_notice(struct call *call, const char *sentence)
{
    message_put_notice(call_draft(call, "iopub", "stream"), sentence);
}

/* While it runs */

static void draft_display(struct call *call, const struct display *display)
{
    static const char *const types[DISPLAY_KIND_COUNT] = {
        [DISPLAY_DATA] = "display_data",
        [DISPLAY_UPDATE] = "update_display_data",
        [DISPLAY_RESULT] = "execute_result",
    };
    if (display->kind == DISPLAY_RESULT && call->silent)
        return;
    struct buffer *out = call_draft(call, "iopub", types[display->kind]);
    buffer_puts(out, "{");
    if (display->id.length > 0) {
        jtext_put(out, "\"transient\":{\"display_id\":", buffer_slice(&display->id));
        buffer_puts(out, "},");
    } else if (display->kind != DISPLAY_RESULT) {
        buffer_puts(out, "\"transient\":{},");
    }

    /* The rest is as in a notebook, without the `output_type` that comes first there. */
    OWNED_BUFFER output = { 0 };
    display_render(display, call->count, SIZE_MAX, &output);
    struct slice fields = buffer_slice(&output);
    slice_split(&fields, ',');
    buffer_add(out, fields);
}

void outputs_event(struct call *call)
{
    const struct event *event = call->event;
    const char *flag = event->number != 0 ? "true" : "false";
    struct buffer *out;
    if (event->type == EVENT_STARTED && !call->silent) {
        out = call_draft(call, "iopub", "execute_input");
        jtext_put(out, "{\"code\":", buffer_slice(&call->follower.execution->source));
        buffer_printf(out, ",\"execution_count\":%" PRIu64 "}", call->count);
    } else if (event->type == EVENT_TEXT) {
        out = call_draft(call, "iopub", "stream");
        jtext_put(out, "{\"text\":", buffer_slice(&event->text));
        buffer_printf(out, ",\"name\":\"%s\"}", event->which == TEXT_STDOUT ? "stdout" : "stderr");
    } else if (event->type == EVENT_DISPLAY || event->type == EVENT_UPDATE) {
        draft_display(call, &event->display);
    } else if (event->type == EVENT_CLEAR) {
        buffer_printf(call_draft(call, "iopub", "clear_output"), "{\"wait\":%s}", flag);
    } else if (event->type == EVENT_PROMPT) {
        out = call_draft(call, "stdin", "input_request");
        jtext_put(out, "{\"prompt\":", buffer_slice(&event->text));
        buffer_printf(out, ",\"password\":%s}", flag);
    }
}

/* At its end */

void outputs_losses(struct call *call)
{
    const struct execution *execution = call->follower.execution;
    const char *fate = advice_on_variables(execution);
    if (call->follower.overrun)
        draft_notice(call,
                     "some output is missing, because the sandbox did not wait for it to be read");
    if (fate != NULL && !call->follows_restart)
        draft_notice(call, fate);
    if (execution->status == STATUS_OK && execution->denied.length > 0) {
        OWNED_BUFFER advice = { 0 };
        advice_put_network(execution, &advice);
        draft_notice(call, advice.data);
    }
    if (execution->lost.length > 0) {
        OWNED_STRING sentence =
            xasprintf("lost_variables, which did not come back: %s", execution->lost.data);
        draft_notice(call, sentence);
    }
}

static void draft_error(struct call *call, const struct buffer *fields)
{
    struct buffer *out = call_draft(call, "iopub", "error");
    buffer_puts(out, "{");
    buffer_add(out, buffer_slice(fields));
    buffer_puts(out, "}");

    out = call_draft_reply(call);
    buffer_printf(out,
                  "{\"status\":\"error\",\"execution_count\":%" PRIu64
                  ",\"payload\":[],\"user_expressions\":{},",
                  call->count);
    buffer_add(out, buffer_slice(fields));
    buffer_puts(out, "}");
}

void outputs_failure(struct call *call)
{
    const struct execution *execution = call->follower.execution;
    OWNED_BUFFER name = { 0 };
    OWNED_BUFFER message = { 0 };
    OWNED_BUFFER traceback = { 0 };
    text_excerpt(&execution->error[ERROR_NAME], SIZE_MAX, &name);
    text_excerpt(&execution->error[ERROR_MESSAGE], SIZE_MAX, &message);
    text_excerpt(&execution->error[ERROR_TRACEBACK], SIZE_MAX, &traceback);

    /* Notebooks show only the traceback, and Python's says nothing of limits or of what survived.
     */
    if (execution->status != STATUS_ERROR &&
        strstr(buffer_slice(&traceback).data, buffer_slice(&message).data) == NULL)
        buffer_printf(&traceback, "\n%s", buffer_slice(&message).data);
    if (execution->denied.length > 0) {
        buffer_puts(&traceback, "\n");
        advice_put_network(execution, &traceback);
    } else if (execution->last_refusal.length > 0) {
        buffer_printf(&traceback, "\nA connection failed: %s.", execution->last_refusal.data);
    }

    OWNED_BUFFER fields = { 0 };
    transcript_render_error(&fields, buffer_slice(&name), buffer_slice(&message),
                            buffer_slice(&traceback));
    draft_error(call, &fields);
}

void outputs_put_refusal(const struct call *call, struct buffer *out)
{
    const char *name = call->error.kind == ERROR_INVALID_REQUEST ? "InvalidRequest"
                       : call->error.kind == ERROR_UNSUPPORTED   ? "NotImplementedError"
                                                                 : "RequestRefused";
    OWNED_STRING line = xasprintf("%s: %s", name, call->error.message);
    transcript_render_error(out, slice_of(name), slice_of(call->error.message), slice_of(line));
}

void outputs_refusal(struct call *call)
{
    OWNED_BUFFER fields = { 0 };
    outputs_put_refusal(call, &fields);
    draft_error(call, &fields);
}
