/* request_read_json: gathers a body within its limits, and parses it. */
#include <inttypes.h>
#include <nettle/sha2.h>
#include <strings.h>

#include "base/hex.h"
#include "server/http/headers.h"
#include "server/http/reply.h"
#include "server/limits/budget.h"
#include "server/limits/limits.h"

static bool check_size(const struct request *request, int64_t bytes, struct error *err)
{
    if (bytes > limits.max_json_bytes)
        return fail(err, ERROR_TOO_LARGE,
                    "the body is over the limit of %" PRId64
                    " bytes (max_json_bytes); upload large data as a file",
                    limits.max_json_bytes);
    return bytes <= request->most_body_bytes ||
           fail(err, ERROR_TOO_LARGE, "this route takes no body");
}

/* A web page can send the form types anywhere without asking first. */
static bool check_type(const struct request *request, struct error *err)
{
    return request_has_type(request, "application/json") ||
           request_has_type(request, "application/merge-patch+json") ||
           fail(err, ERROR_MEDIA_TYPE,
                "a body must be JSON, and say so: send Content-Type: application/json");
}

static bool on_data(struct request *request, struct slice bytes)
{
    struct error err;
    size_t total = request->body.length + bytes.length;
    if ((request->body.length > 0 || request->takes_any_type || check_type(request, &err)) &&
        check_size(request, (int64_t)total, &err) && budget_hold(&request->charge, total, &err)) {
        buffer_add(&request->body, bytes);
    } else {
        buffer_drop(&request->body);
        budget_set(&request->charge, 0);
        reply_error(request, &err);
    }
    return true;
}

static int digest_chunk(const char *chunk, size_t length, void *context)
{
    sha256_update(context, length, (const uint8_t *)chunk);
    return 0;
}

static void digest_body(struct request *request)
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    json_dump_callback(request->json, digest_chunk, &context, JSON_COMPACT | JSON_SORT_KEYS);
    sha256_digest(&context, sizeof digest, digest);
    hex_encode(request->body_digest, digest, sizeof digest);
}

static void parse(struct job *job)
{
    struct request *request = CONTAINER_OF(job, struct request, job);
    request->json = fields_parse(buffer_slice(&request->body), &request->error);
    if (request->json != NULL && request->wants_digest)
        digest_body(request);
}

static void on_parsed(struct job *job)
{
    struct request *request = CONTAINER_OF(job, struct request, job);
    budget_set(&request->charge, 0);
    if (request->json != NULL || request->takes_malformed)
        request->parsed(request);
    else
        reply_error(request, &request->error);
    json_decref(request->json);
    request->json = NULL;
    buffer_drop(&request->body);
    if (request->hung_up && request->client_gone != NULL)
        request->client_gone(request); /* It went while a worker was parsing. */
}

static void on_end(struct request *request)
{
    if (request->body.length > ON_LOOP_BYTES) {
        work_submit(LANE_JSON, &request->job, parse, on_parsed);
        return;
    }
    parse(&request->job);
    on_parsed(&request->job);
}

void request_read_json(struct request *request, int64_t most_bytes, request_handler *parsed)
{
    static const struct body_sink sink = { .data = on_data, .end = on_end };
    struct error err;
    request->parsed = parsed;
    request->wants_digest = request_header(request, "Idempotency-Key") != NULL;
    request->most_body_bytes = most_bytes;
    if (check_size(request, request->content_length, &err))
        request_read_stream(request, &sink);
    else
        reply_error(request, &err);
}
