#include "server/e2b/connect.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/e2b/access.h"
#include "server/e2b/connect_reader.h"
#include "server/e2b/envelope.h"
#include "server/limits/limits.h"

/* Errors */

struct code {
    const char *name;
    unsigned status;
};

static struct code code_of(enum error_kind kind)
{
    switch (kind) {
    case ERROR_INVALID_REQUEST:
    case ERROR_INVALID_JSON:
    case ERROR_INVALID_PATH:
    case ERROR_TOO_LARGE:
        return (struct code){ "invalid_argument", 400 };
    case ERROR_MEDIA_TYPE:
        return (struct code){ "invalid_argument", 415 };
    case ERROR_CONFLICT:
    case ERROR_SESSION_BUSY:
        return (struct code){ "failed_precondition", 400 };
    case ERROR_UNAUTHORIZED:
        return (struct code){ "unauthenticated", 401 };
    case ERROR_FORBIDDEN:
    case ERROR_HOST_NOT_ALLOWED:
    case ERROR_ORIGIN_NOT_ALLOWED:
        return (struct code){ "permission_denied", 403 };
    case ERROR_FILE_NOT_FOUND:
    case ERROR_EXECUTION_NOT_FOUND:
        return (struct code){ "not_found", 404 };
    case ERROR_QUEUE_FULL:
    case ERROR_QUOTA:
    case ERROR_DISK_LIMIT:
    case ERROR_SERVER_FULL:
        return (struct code){ "resource_exhausted", 429 };
    case ERROR_METHOD_NOT_ALLOWED:
        return (struct code){ "unimplemented", 405 };
    case ERROR_UNSUPPORTED:
        return (struct code){ "unimplemented", 501 };
    case ERROR_SESSION_NOT_FOUND:
    case ERROR_SESSION_ENDED:
    case ERROR_UNAVAILABLE:
        return (struct code){ "unavailable", 503 };
    default:
        return (struct code){ "internal", 500 };
    }
}

static json_t *failure(const char *code, const char *message)
{
    return json_pack("{s:s, s:o}", "code", code, "message", fields_repaired_text(message));
}

static json_t *failure_of(const struct error *err)
{
    OWNED_STRING message = xasprintf("%s%s", access_is_gone(err) ? ACCESS_GONE : "", err->message);
    return failure(code_of(err->kind).name, message);
}

static void free_stream(struct connect_stream *stream)
{
    free(stream);
}

/* One that the caller ends at once. */
static struct connect_stream *start_brief_stream(struct request *request)
{
    struct connect_stream *stream = xcalloc(1, sizeof *stream);
    stream->closed = free_stream;
    connect_start(stream, request);
    return stream;
}

void connect_refuse(struct request *request, const struct error *err, unsigned status,
                    const char *code)
{
    if (access_refuse_gone(request, err))
        return;
    if (connect_is_streaming(request))
        connect_end(start_brief_stream(request), err);
    else
        reply_json(request, code_of(err->kind).status, failure_of(err));
}

void connect_reply_empty(struct request *request)
{
    struct connect_stream *stream = start_brief_stream(request);
    connect_send_text(stream, slice_of("{}"));
    connect_end(stream, NULL);
}

void connect_reply_exists(struct request *request, const char *message)
{
    reply_json(request, 409, failure("already_exists", message));
}

/* Requests */

/* 0 unless it is a number of up to ten digits, as the protocol has it. */
static int64_t header_number(const struct request *request, const char *name)
{
    const char *text = request_header(request, name);
    if (text == NULL || strlen(text) > 10 || text[strspn(text, "0123456789")] != '\0')
        return 0;
    return strtoll(text, NULL, 10);
}

int64_t connect_timeout_ms(const struct request *request)
{
    return header_number(request, "Connect-Timeout-Ms");
}

struct call {
    struct connect_reader reader;
    route_handler *handle;
    json_t *message;
};

static enum connect_answer take_only_message(struct connect_reader *reader, json_t *message,
                                             struct error *err)
{
    struct call *call = CONTAINER_OF(reader, struct call, reader);
    if (call->message != NULL) {
        error_set(err, ERROR_INVALID_REQUEST, "this method takes only one message");
        return CONNECT_REFUSED;
    }
    call->message = json_incref(message);
    return CONNECT_TAKEN;
}

static void on_call_read(struct connect_reader *reader, bool whole)
{
    struct call *call = CONTAINER_OF(reader, struct call, reader);
    struct request *request = reader->request;
    route_handler *handle = call->handle;
    OWNED_JSON message = call->message;
    free(call);
    if (!whole)
        return;

    /* The session may have ended while the body was arriving. */
    struct session *session = NULL;
    struct error err;
    if (message == NULL) {
        reply_failure(request, ERROR_INVALID_REQUEST, "the body holds no message");
    } else if (!request->door->find(request, &session, &err)) {
        reply_error(request, &err);
    } else {
        request->context = NULL;
        request->json = message;
        handle(request, session);
        request->json = NULL;
    }
}

void connect_guard(struct request *request, struct session *session, route_handler *handle)
{
    const struct route *route = request->route;
    if (route->body != BODY_STREAM) {
        handle(request, session);
        return;
    }
    struct call *call = xcalloc(1, sizeof *call);
    call->reader = (struct connect_reader){ .take = take_only_message, .done = on_call_read };
    call->handle = handle;
    connect_read(&call->reader, request);
}

/* Streamed replies */

static void on_silence(struct timer *timer)
{
    struct connect_stream *stream = CONTAINER_OF(timer, struct connect_stream, silence);
    stream->silent = true;
    feed_wake(&stream->feed);
}

static void put(struct connect_stream *stream, enum envelope_kind kind, struct slice json)
{
    if (stream->feed.ended || stream->feed.request == NULL)
        return;
    envelope_put(&stream->feed.out, kind, json);
    stream->feed.ended = kind == ENVELOPE_END;
    stream->silent = false;
    timer_start(&stream->silence, stream->silence_ms, on_silence);
    feed_wake(&stream->feed);
}

static void put_json(struct connect_stream *stream, enum envelope_kind kind, json_t *value)
{
    OWNED_JSON owned = value;
    OWNED_STRING text = json_dumps(owned, JSON_COMPACT);
    if (text != NULL) {
        put(stream, kind, slice_of(text));
        return;
    }
    log_line("cannot build a message");
    stream->feed.aborted = true;
    feed_wake(&stream->feed);
}

void connect_send(struct connect_stream *stream, json_t *message)
{
    put_json(stream, ENVELOPE_MESSAGE, message);
}

void connect_send_text(struct connect_stream *stream, struct slice json)
{
    put(stream, ENVELOPE_MESSAGE, json);
}

static void end_with(struct connect_stream *stream, json_t *error)
{
    put_json(stream, ENVELOPE_END, json_pack("{s:o*}", "error", error));
}

void connect_end(struct connect_stream *stream, const struct error *err)
{
    end_with(stream, err != NULL ? failure_of(feed_error(&stream->feed, err)) : NULL);
}

static void on_deadline(struct timer *timer)
{
    struct connect_stream *stream = CONTAINER_OF(timer, struct connect_stream, deadline);
    end_with(stream, failure("deadline_exceeded", "the deadline was exceeded"));
    if (stream->expired != NULL)
        stream->expired(stream);
}

static void refill(struct feed *feed)
{
    struct connect_stream *stream = CONTAINER_OF(feed, struct connect_stream, feed);
    stream->refill(stream);
    if (stream->silent && !feed->paused)
        connect_send_text(stream, slice_of(stream->keepalive));
}

static void on_closed(struct feed *feed)
{
    struct connect_stream *stream = CONTAINER_OF(feed, struct connect_stream, feed);
    timer_stop(&stream->silence);
    timer_stop(&stream->deadline);
    stream->closed(stream);
}

void connect_start(struct connect_stream *stream, struct request *request)
{
    int64_t asked_ms = 1000 * header_number(request, "Keepalive-Ping-Interval");
    int64_t usual_ms = seconds_to_ms(limits.heartbeat_s);
    stream->silence_ms = asked_ms > 0 ? MIN(asked_ms, usual_ms) : usual_ms;

    int64_t timeout_ms = connect_timeout_ms(request);
    if (timeout_ms > 0)
        timer_start(&stream->deadline, timeout_ms, on_deadline);

    stream->feed = (struct feed){ .refill = refill, .closed = on_closed };
    feed_start(&stream->feed, request, "application/connect+json");
}
