/*
 * A byte for the size of the pieces, then the body of a streaming call. However it is cut, and
 * however often its reader is told to wait, it must give the same messages and the same end.
 */
#include <sys/param.h>

#include "server/e2b/connect_reader.h"
#include "tests/fuzz/fuzz.h"

/* Longer messages are parsed by a worker. */
#define MOST_BYTES (64 * KIB)

struct call {
    struct request request;
    struct connect_reader reader;
    json_t *messages;
    bool hesitates, hesitated, refused, done;
};

const char *__wrap_request_header(const struct request *request, const char *name);
void __wrap_request_read_stream(struct request *request, const struct body_sink *sink);
void __wrap_reply_error(struct request *request, const struct error *err);

const char *__wrap_request_header(const struct request *request, const char *name)
{
    return "application/connect+json";
}

void __wrap_request_read_stream(struct request *request, const struct body_sink *sink)
{
    request->sink = sink;
}

void __wrap_reply_error(struct request *request, const struct error *err)
{
    struct call *call = CONTAINER_OF(request, struct call, request);
    require(!call->refused && err->kind != ERROR_INTERNAL && err->message[0] != '\0');
    call->refused = true;
}

static enum connect_answer take(struct connect_reader *reader, json_t *message, struct error *err)
{
    struct call *call = CONTAINER_OF(reader, struct call, reader);
    require(json_is_object(message));
    call->hesitated = call->hesitates && !call->hesitated;
    if (call->hesitated)
        return CONNECT_LATER;
    json_array_append(call->messages, message);
    return CONNECT_TAKEN;
}

static void on_done(struct connect_reader *reader, bool whole)
{
    struct call *call = CONTAINER_OF(reader, struct call, reader);
    require(!call->done && whole != call->refused);
    call->done = true;
}

static void read_body(struct call *call, struct slice body, size_t piece_bytes)
{
    struct request *request = &call->request;
    call->reader = (struct connect_reader){ .take = take, .done = on_done };
    connect_read(&call->reader, request);
    for (size_t offered = 0; body.length > 0 && !call->done;) {
        offered = MIN(body.length, offered + piece_bytes); /* More arrives during a wait. */
        if (request->sink->data(request, (struct slice){ body.data, offered })) {
            body = slice_from(body, offered);
            offered = 0;
        }
    }
    if (!call->done)
        request->sink->end(request);
    require(call->done && request->charge.bytes == 0);
}

static void fuzz(struct slice input)
{
    if (input.length == 0)
        return;
    limits.max_json_bytes = MOST_BYTES;
    OWNED_JSON at_once = json_array();
    OWNED_JSON in_pieces = json_array();
    struct call first = { .messages = at_once };
    struct call second = { .messages = in_pieces, .hesitates = true };
    read_body(&first, slice_from(input, 1), input.length);
    read_body(&second, slice_from(input, 1), (uint8_t)input.data[0] + 1U);
    require(first.refused == second.refused && json_equal(at_once, in_pieces));
}
