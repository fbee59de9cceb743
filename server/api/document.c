/* A session's document: one JSON object that a client keeps there, such as the notebook. */
#include <inttypes.h>

#include "base/fd.h"
#include "server/api/rest.h"
#include "server/json/text.h"
#include "server/limits/limits.h"
#include "server/store/store.h"
#include "server/workspace/documents.h"

/* Beyond max_json_depth, since a notebook holds outputs that are JSON themselves. */
enum { EXTRA_DEPTH = 256 };

struct transfer {
    struct request *request;
    struct session *session;
    const char *if_match, *if_none_match; /* Borrowed from the request, or NULL. */
    struct buffer body;
    struct document stored;
    struct document_change change;
    bool ok;
    struct error error;
    struct job job;
};

static struct transfer *transfer_new(struct request *request, struct session *session)
{
    struct transfer *transfer = request->context = xcalloc(1, sizeof *transfer);
    transfer->request = request;
    transfer->session = session_ref(session);
    transfer->if_match = request_header(request, "If-Match");
    transfer->if_none_match = request_header(request, "If-None-Match");
    transfer->stored.fd = -1;
    return transfer;
}

static void transfer_free(struct transfer *transfer)
{
    budget_set(&transfer->request->charge, 0);
    session_unref(transfer->session);
    buffer_drop(&transfer->body);
    fd_drop(&transfer->stored.fd);
    free(transfer);
}

/* Weak tags count too: a proxy that compresses a reply marks its tag so. */
static bool names(const char *condition, const char *version)
{
    return condition != NULL && version[0] != '\0' &&
           (strcmp(condition, "*") == 0 || strstr(condition, version) != NULL);
}

static void add_etag(struct request *request, const char *version)
{
    OWNED_STRING etag = xasprintf("\"%s\"", version);
    reply_add_header(request, "ETag", etag);
}

/* Reading */

static void open_stored(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    transfer->ok = documents_open(transfer->session->id, &transfer->stored, &transfer->error);
}

static void on_opened(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    struct request *request = transfer->request;
    struct document *stored = &transfer->stored;
    if (!transfer->ok) {
        reply_error(request, &transfer->error);
    } else if (stored->fd < 0) {
        reply_failure(request, ERROR_DOCUMENT_NOT_FOUND,
                      "this session has no document; PUT one, with If-None-Match: *");
    } else {
        reply_part(request, names(transfer->if_none_match, stored->version) ? 304 : 200,
                   "application/json",
                   (struct file_part){ fd_take(&stored->fd), stored->first, stored->length });
        add_etag(request, stored->version);
    }
    transfer_free(transfer);
}

void document_get(struct request *request, struct session *session)
{
    work_submit(LANE_FILES, &transfer_new(request, session)->job, open_stored, on_opened);
}

/* Writing */

static bool check_object(const char *text, size_t length, struct error *err)
{
    static const char BOM[] = "\xef\xbb\xbf";
    struct slice json = { text, length };
    if (strncmp(text, BOM, strlen(BOM)) == 0)
        json = slice_from(json, strlen(BOM));
    const struct jtext_bounds bounds = { (size_t)limits.max_json_depth + EXTRA_DEPTH, SIZE_MAX };
    return jtext_check(json, bounds, err) &&
           (json.data[strspn(json.data, " \t\r\n")] == '{' ||
            fail(err, ERROR_INVALID_REQUEST, "a document must be a JSON object"));
}

static bool check_conditions(const struct transfer *transfer, struct error *err)
{
    const char *version = transfer->stored.version;
    if (names(transfer->if_none_match, version))
        return fail(err, ERROR_PRECONDITION,
                    "this session has a document already; read it, and send its ETag as If-Match");
    return transfer->if_match == NULL || names(transfer->if_match, version) ||
           fail(err, ERROR_PRECONDITION, "%s",
                version[0] != '\0'
                    ? "the document has changed since that ETag; read it again, and merge"
                    : "this session has no document; send If-None-Match: * to make one");
}

static void write_body(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    struct document_change *change = &transfer->change;
    struct error *err = &transfer->error;
    const char *session = transfer->session->id;
    change->bytes = buffer_slice(&transfer->body);

    bool ready = documents_open(session, &transfer->stored, err) &&
                 check_conditions(transfer, err) &&
                 check_object(change->bytes.data, change->bytes.length, err);
    memcpy(change->replaces, transfer->stored.version, sizeof change->replaces);
    fd_drop(&transfer->stored.fd);

    /* The session's own record may not be on disk yet. */
    transfer->ok = ready && store_flush(err) && documents_write(session, change, err);
    buffer_drop(&transfer->body);
}

static void on_written(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    if (transfer->ok && session_check_open(transfer->session, &transfer->error)) {
        events_publish_text(&transfer->session->events, EVENT_SESSION, "document");
        reply_empty(transfer->request, 204);
        add_etag(transfer->request, transfer->change.version);
    } else {
        reply_error(transfer->request, &transfer->error);
    }
    session_release(transfer->session);
    transfer_free(transfer);
}

static bool check_size(int64_t bytes, struct error *err)
{
    return bytes <= limits.max_document_bytes ||
           fail(err, ERROR_TOO_LARGE,
                "the document is over the limit of %" PRId64
                " bytes (max_document_bytes); in a notebook, clear the largest outputs",
                limits.max_document_bytes);
}

static bool on_data(struct request *request, struct slice bytes)
{
    struct transfer *transfer = request->context;
    size_t total = transfer->body.length + bytes.length;
    if (check_size((int64_t)total, &transfer->error) &&
        budget_hold(&request->charge, total, &transfer->error)) {
        buffer_add(&transfer->body, bytes);
    } else {
        reply_error(request, &transfer->error);
        transfer_free(transfer);
    }
    return true;
}

/* Writing counts as using the session, and reading does not. */
static void on_end(struct request *request)
{
    struct transfer *transfer = request->context;
    session_hold(transfer->session);
    work_submit(LANE_FILES, &transfer->job, write_body, on_written);
}

static void on_broken_off(struct request *request)
{
    transfer_free(request->context);
}

static bool check_conditional(const struct request *request, struct error *err)
{
    const char *absent = request_header(request, "If-None-Match");
    return request_header(request, "If-Match") != NULL ||
           (absent != NULL && strcmp(absent, "*") == 0) ||
           fail(err, ERROR_PRECONDITION,
                "say which document this replaces: send its ETag as If-Match, or If-None-Match: * "
                "for the first");
}

void document_put(struct request *request, struct session *session)
{
    static const struct body_sink sink = { on_data, on_end, on_broken_off };
    struct error err;
    if (!check_conditional(request, &err) || !check_size(request->content_length, &err)) {
        reply_error(request, &err);
        return;
    }
    transfer_new(request, session);
    request_read_stream(request, &sink);
}
