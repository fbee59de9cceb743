#include "server/mcp/call.h"

#include <inttypes.h>

#include "base/clock.h"
#include "server/http/headers.h"
#include "server/limits/limits.h"
#include "server/mcp/image.h"
#include "server/routing/permit.h"
#include "server/workspace/path.h"

enum { TICK_MS = 500, PROGRESS_BYTES = 200, MOST_IMAGES = 20 };

/* The official Python client drops an event of over 1 MiB, and with it the whole result. */
enum { MOST_STREAMED_IMAGE_BYTES = 768 * KIB };

static struct list calls = { &calls, &calls }; /* Those that have a session, and no result yet. */

/* The result */

bool call_attach_image(struct call *call, struct slice base64)
{
    size_t most_bytes = call->streams ? MOST_STREAMED_IMAGE_BYTES : CALL_MOST_IMAGE_BYTES;
    if (call->image_bytes + base64.length > most_bytes ||
        json_array_size(call->attachments) >= MOST_IMAGES)
        return false;
    OWNED_BUFFER data = { 0 };
    const char *mime_type = image_check(base64, &data);
    if (mime_type == NULL)
        return false;
    call->image_bytes += data.length;
    json_array_append_new(call->attachments, json_pack("{s:s, s:s, s:s}", "type", "image", "data",
                                                       data.data, "mimeType", mime_type));
    return true;
}

void call_attach_link(struct call *call, const char *path, uint64_t size)
{
    OWNED_BUFFER url = { 0 };
    if (!links_format(&url, &call->caller, call->session->id, path)) {
        buffer_printf(&call->text, "%s (%" PRIu64 " bytes)\n", path, size);
        return;
    }
    buffer_printf(&call->text, "%s (%" PRIu64 " bytes): %s\n", path, size, url.data);
    if (call->terms.takes_links)
        json_array_append_new(call->attachments,
                              json_pack("{s:s, s:o, s:o, s:s, s:I}", "type", "resource_link", "uri",
                                        fields_repaired_text(url.data), "name",
                                        fields_repaired_text(path), "mimeType",
                                        path_mime_type(path), "size", (json_int_t)size));
}

static void put_message(const struct call *call, const json_t *message, struct buffer *out)
{
    OWNED_STRING text = json_dumps(message, JSON_COMPACT);
    buffer_puts(out, call->streams ? "event: message\ndata: " : "");
    buffer_puts(out, text);
    buffer_puts(out, call->streams ? "\n\n" : "\n");
}

static void compose_reply(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    if (call->compose != NULL)
        call->compose(call);
    if (call->names_session) {
        bool ends_line = call->text.length == 0 || call->text.data[call->text.length - 1] == '\n';
        buffer_printf(&call->text, "%s[%ssession %s]", ends_line ? "" : "\n",
                      call->is_new ? "new " : "", call->session->id);
        json_object_set_new(call->facts, "session", json_string(call->session->id));
    }

    OWNED_BUFFER repaired = { 0 };
    utf8_repair(&repaired, buffer_slice(&call->text), NULL);
    json_t *text = json_stringn(buffer_slice(&repaired).data, repaired.length);
    json_array_insert_new(call->attachments, 0,
                          json_pack("{s:s, s:O}", "type", "text", "text", text));

    /*
     * Given structured content, some clients show a model nothing else. So it has the text too, and
     * is left out where it would hide an image.
     */
    json_t *result = json_object_get(call->terms.response, "result");
    json_object_set_new(call->facts, "text", text);
    json_object_update_new(
        result, json_pack("{s:O, s:O*, s:b}", "content", call->attachments, "structuredContent",
                          call->image_bytes == 0 ? call->facts : NULL, "isError", call->failed));
    put_message(call, call->terms.response, &call->reply);
    json_object_clear(result);
    json_object_clear(call->facts);
    json_array_clear(call->attachments);
    buffer_drop(&call->text);
}

static void free_if_done(struct call *call)
{
    if (!call->over || !call->closed)
        return;
    json_decref(call->terms.response);
    json_decref(call->terms.progress_token);
    free(call->terms.usual_session);
    free(call->terms.connection);
    json_decref(call->attachments);
    json_decref(call->facts);
    free(call->tenant);
    links_drop_maker(&call->caller);
    free(call);
}

static void on_composed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    if (call->execution != NULL)
        execution_unref(call->execution);
    if (call->session != NULL)
        session_release(call->session);
    call->execution = NULL;
    json_decref(call->terms.arguments);
    budget_set(&call->charge, 0); /* The feed charges for what its client has yet to read. */

    /* A cancelled request gets no response, but a body that is JSON must be something. */
    if (!call->closed && !(call->cancelled && call->streams))
        buffer_add(&call->feed.out, buffer_slice(&call->reply));
    buffer_drop(&call->reply);
    call->feed.ended = call->over = true;
    feed_wake(&call->feed);
    free_if_done(call);
}

void call_finish(struct call *call, void (*compose)(struct call *call))
{
    timer_stop(&call->tick);
    list_remove(&call->node);
    call->compose = compose;
    call->names_session = call->session != NULL && call->session->phase != SESSION_ENDED;
    work_submit(LANE_JSON, &call->job, compose_reply, on_composed);
}

void call_fail(struct call *call, const struct error *err)
{
    err = feed_error(&call->feed, err);
    audit_refusal(&(struct deed){
        "request.refuse", call->by, call->tenant, call->session != NULL ? call->session->id : NULL,
        err, .detail = json_pack("{s:s, s:s}", "route", "POST /mcp", "tool", call->tool->name) });
    json_array_clear(call->attachments);
    call->image_bytes = 0;
    buffer_truncate(&call->text, 0);
    buffer_printf(
        &call->text, "Error: %s%s.", err->message,
        err->kind == ERROR_SESSION_ENDED ? " by giving `session` a name, or leave that out" : "");
    call->failed = true;
    call_finish(call, NULL);
}

/* Meanwhile */

/* The last line that it has printed, for the caller to free. */
static char *describe_progress(const struct execution *execution)
{
    const struct transcript_entry *last =
        execution != NULL ? list_last(&execution->transcript.entries, struct transcript_entry, node)
                          : NULL;
    struct slice text = last != NULL && last->is_text ? buffer_slice(&last->text) : slice_of("");
    while (text.length > 0 &&
           (text.data[text.length - 1] == '\n' || text.data[text.length - 1] == '\r'))
        text.length--;
    size_t start = text.length;
    while (start > 0 && text.length - start < PROGRESS_BYTES && text.data[start - 1] != '\n')
        start--;
    start = utf8_boundary(text, start);
    if (start < text.length)
        return xstrndup(text.data + start, text.length - start);
    return xstrdup(execution != NULL && execution->status == STATUS_QUEUED ? "waiting for its turn"
                                                                           : "running");
}

static void on_tick(struct timer *timer)
{
    struct call *call = CONTAINER_OF(timer, struct call, tick);
    timer_start(timer, TICK_MS, on_tick);
    if (call->closed || call->cancelled || call->feed.out.length > 0)
        return;
    if (call->streams) {
        OWNED_STRING message = describe_progress(call->execution);
        OWNED_JSON progress = json_pack(
            "{s:s, s:s, s:{s:O, s:I, s:o}}", "jsonrpc", "2.0", "method", "notifications/progress",
            "params", "progressToken", call->terms.progress_token, "progress",
            (json_int_t)++call->ticks, "message", fields_repaired_text(message));
        put_message(call, progress, &call->feed.out);
    } else if (clock_now_us() - call->beat_us >= seconds_to_ms(limits.heartbeat_s) * 1000) {
        buffer_puts(&call->feed.out, " "); /* JSON may begin with any amount of it. */
        call->beat_us = clock_now_us();
    }
    feed_wake(&call->feed);
}

static void cancel(struct call *call)
{
    call->cancelled = true;
    if (call->execution != NULL)
        session_abandon(call->execution);
}

void call_cancel(const struct request *request, const char *connection, const json_t *id)
{
    list_for_each (call, &calls, struct call, node) {
        if (call->terms.connection != NULL && strcmp(call->terms.connection, connection) == 0 &&
            strcmp(call->session->tenant, request->tenant) == 0 &&
            (!request->permit.narrow || strcmp(call->caller.key_id, request->key_id) == 0) &&
            (id == NULL || json_equal(json_object_get(call->terms.response, "id"), id)))
            cancel(call);
    }
}

static void on_refill(struct feed *feed)
{
    /* All is pushed. */
}

static void on_closed(struct feed *feed)
{
    struct call *call = CONTAINER_OF(feed, struct call, feed);
    call->closed = true;
    if (call->over)
        free_if_done(call);
    else if (call->terms.connection == NULL)
        cancel(call);
    else if (call->execution != NULL && !execution_finished(call->execution))
        call->execution->abandoned = true; /* It runs on, but the next one must be told its news. */
}

/* Starting */

static void on_opened(struct waiter *waiter, const struct error *failure)
{
    struct call *call = CONTAINER_OF(waiter, struct call, opened);
    OWNED_JSON arguments = call->terms.arguments;
    struct error err;
    call->terms.arguments = NULL;
    if (failure == NULL && call->cancelled) {
        error_set(&err, ERROR_CONFLICT, "the call was cancelled before it started");
        failure = &err;
    }
    if (failure != NULL)
        call_fail(call, failure);
    else
        call->tool->handle(call, &(struct fields){ arguments, "", &err });
}

static bool admit(struct call *call, struct error *err)
{
    if (!permit_check(&call->caller.permit, call->tool->needs, err) ||
        !fields_only(&(struct fields){ call->terms.arguments, "", err }, call->tool->arguments))
        return false;
    size_t bytes = 0;
    const char *name;
    json_t *value;
    json_object_foreach (call->terms.arguments, name, value) {
        if (json_is_array(value) || json_is_object(value))
            return fail(err, ERROR_INVALID_REQUEST,
                        "`%s` cannot be a list or an object; see the tool's schema", name);
        bytes += json_string_length(value);
    }
    return budget_check(call->charge.account, err) && budget_hold(&call->charge, bytes, err);
}

void call_start(struct request *request, const struct tool *tool, struct call_terms terms)
{
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){
        .terms = terms,
        .tenant = xstrdup(request->tenant),
        .caller = links_maker(request),
        .attachments = json_array(),
        .facts = json_object(),
        .charge.account = request->charge.account,
        .tool = tool,
        .feed = { .refill = on_refill, .closed = on_closed },
        .opened.done = on_opened,
        .beat_us = clock_now_us(),
        .streams = tool->has_progress && terms.progress_token != NULL &&
                   request_header_has(request, "Accept", "text/event-stream"),
    };
    memcpy(call->by, request->key_id, sizeof call->by);
    list_init(&call->node);
    feed_start(&call->feed, request, call->streams ? "text/event-stream" : "application/json");
    timer_start(&call->tick, TICK_MS, on_tick);

    struct error err;
    struct session *session = admit(call, &err) ? call_find_session(call, &err) : NULL;
    if (session == NULL) {
        call_fail(call, &err);
        return;
    }
    call->session = session_hold(session);
    list_append(&calls, &call->node);
    session_wait_open(session, &call->opened);
}
