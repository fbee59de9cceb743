#include "server/e2b/connect_reader.h"

#include <strings.h>
#include <sys/param.h>

#include "server/e2b/envelope.h"
#include "server/http/headers.h"
#include "server/http/reply.h"
#include "server/limits/limits.h"

bool connect_is_streaming(const struct request *request)
{
    return request_has_type(request, "application/connect+json");
}

static void finish(struct connect_reader *reader, bool whole)
{
    budget_set(&reader->request->charge, 0);
    buffer_drop(&reader->bytes);
    json_decref(reader->message);
    reader->done(reader, whole);
}

static void refuse(struct connect_reader *reader)
{
    reply_error(reader->request, &reader->error);
    finish(reader, false);
}

static void parse(struct job *job)
{
    struct connect_reader *reader = CONTAINER_OF(job, struct connect_reader, job);
    reader->message = fields_parse(reader->text, &reader->error);
}

static void note_parsed(struct connect_reader *reader)
{
    reader->state = reader->message != NULL ? READER_READY : READER_FAILED;
    buffer_consume(&reader->bytes, ENVELOPE_HEADER_BYTES + reader->text.length);
}

static void on_parsed(struct job *job)
{
    struct connect_reader *reader = CONTAINER_OF(job, struct connect_reader, job);
    note_parsed(reader);
    request_continue(reader->request);
}

/* CONNECT_TAKEN once no whole message is left. */
static enum connect_answer deliver(struct connect_reader *reader)
{
    while (reader->state == READER_READY) {
        if (reader->message != NULL) {
            enum connect_answer answer = reader->take(reader, reader->message, &reader->error);
            if (answer != CONNECT_TAKEN)
                return answer;
            json_decref(reader->message);
            reader->message = NULL;
        }
        if (!envelope_peek(buffer_slice(&reader->bytes), (size_t)limits.max_json_bytes,
                           &reader->text, &reader->error))
            return CONNECT_REFUSED;
        if (reader->text.data == NULL)
            return CONNECT_TAKEN;
        if (reader->text.length > ON_LOOP_BYTES) {
            reader->state = READER_PARSING;
            work_submit(LANE_JSON, &reader->job, parse, on_parsed);
        } else {
            parse(&reader->job);
            note_parsed(reader);
        }
    }
    return reader->state == READER_PARSING ? CONNECT_LATER : CONNECT_REFUSED;
}

/* The request is suspended while a message waits, so it can neither end nor break off then. */
static bool on_data(struct request *request, struct slice bytes)
{
    struct connect_reader *reader = request->context;
    if (reader->state == READER_PARSING)
        return false;
    buffer_add(&reader->bytes, slice_from(bytes, MIN(reader->copied, bytes.length)));
    enum connect_answer answer = budget_hold(&request->charge, reader->bytes.length, &reader->error)
                                     ? deliver(reader)
                                     : CONNECT_REFUSED;
    reader->copied = answer == CONNECT_LATER ? bytes.length : 0;
    if (answer == CONNECT_REFUSED)
        refuse(reader);
    return answer != CONNECT_LATER;
}

static void on_end(struct request *request)
{
    struct connect_reader *reader = request->context;
    if (reader->bytes.length == 0) {
        finish(reader, true);
        return;
    }
    error_set(&reader->error, ERROR_INVALID_REQUEST, "the body ends in the middle of a message");
    refuse(reader);
}

static void on_broken_off(struct request *request)
{
    finish(request->context, false);
}

void connect_read(struct connect_reader *reader, struct request *request)
{
    static const struct body_sink sink = { on_data, on_end, on_broken_off };
    reader->request = request;
    request->context = reader;
    if (connect_is_streaming(request)) {
        request_read_stream(request, &sink);
        return;
    }
    error_set(&reader->error, ERROR_MEDIA_TYPE,
              "this method streams JSON: send Content-Type: application/connect+json");
    refuse(reader);
}

void connect_read_on(struct connect_reader *reader)
{
    request_continue(reader->request);
}
