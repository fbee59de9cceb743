/* A session's document: one JSON object that a client keeps there, such as the notebook. */
#include <inttypes.h>

#include "base/fd.h"
#include "base/utf8.h"
#include "server/api/rest.h"
#include "server/json/text.h"
#include "server/limits/limits.h"
#include "server/store/store.h"
#include "server/workspace/documents.h"

/* Beyond max_json_depth, since a notebook holds outputs that are JSON themselves. */
enum { EXTRA_DEPTH = 256 };

struct task {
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

static struct task *task_new(struct request *request, struct session *session)
{
    struct task *task = request->context = xcalloc(1, sizeof *task);
    task->request = request;
    task->session = session_ref(session);
    task->if_match = request_header(request, "If-Match");
    task->if_none_match = request_header(request, "If-None-Match");
    task->stored.fd = -1;
    return task;
}

static void task_free(struct task *task)
{
    budget_set(&task->request->charge, 0);
    session_unref(task->session);
    buffer_drop(&task->body);
    fd_drop(&task->stored.fd);
    free(task);
}

/* Weak tags count too: a proxy that compresses a reply marks its tag so. */
static bool names_version(const char *condition, const char *version)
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
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->ok = documents_open(task->session->id, &task->stored, &task->error);
}

static void on_opened(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct request *request = task->request;
    struct document *stored = &task->stored;
    if (!task->ok) {
        reply_error(request, &task->error);
    } else if (stored->fd < 0) {
        reply_failure(request, ERROR_DOCUMENT_NOT_FOUND,
                      "this session has no document; PUT one, with If-None-Match: *");
    } else {
        reply_part(request, names_version(task->if_none_match, stored->version) ? 304 : 200,
                   "application/json",
                   (struct file_part){ fd_take(&stored->fd), stored->first, stored->length });
        add_etag(request, stored->version);
    }
    task_free(task);
}

void document_get(struct request *request, struct session *session)
{
    work_submit(LANE_FILES, &task_new(request, session)->job, open_stored, on_opened);
}

/* Writing */

static bool check_object(struct slice text, struct error *err)
{
    struct slice json = slice_from(text, utf8_bom(text));
    const struct jtext_bounds bounds = { (size_t)limits.max_json_depth + EXTRA_DEPTH, SIZE_MAX };
    return jtext_check(json, bounds, err) &&
           (json.data[strspn(json.data, " \t\r\n")] == '{' ||
            fail(err, ERROR_INVALID_REQUEST, "a document must be a JSON object"));
}

static bool check_conditions(const struct task *task, struct error *err)
{
    const char *version = task->stored.version;
    if (names_version(task->if_none_match, version))
        return fail(err, ERROR_PRECONDITION,
                    "this session has a document already; read it, and send its ETag as If-Match");
    return task->if_match == NULL || names_version(task->if_match, version) ||
           fail(err, ERROR_PRECONDITION, "%s",
                version[0] != '\0'
                    ? "the document has changed since that ETag; read it again, and merge"
                    : "this session has no document; send If-None-Match: * to make one");
}

static void write_body(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct document_change *change = &task->change;
    struct error *err = &task->error;
    const char *session = task->session->id;
    change->bytes = buffer_slice(&task->body);

    bool ready = documents_open(session, &task->stored, err) && check_conditions(task, err) &&
                 check_object(change->bytes, err);
    memcpy(change->replaces, task->stored.version, sizeof change->replaces);
    fd_drop(&task->stored.fd);

    /* The session's own record may not be on disk yet. */
    task->ok = ready && store_flush(err) && documents_write(session, change, err);
    buffer_drop(&task->body);
}

static void on_written(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    if (task->ok && session_check_open(task->session, &task->error)) {
        events_publish_text(&task->session->events, EVENT_SESSION, "document");
        reply_empty(task->request, 204);
        add_etag(task->request, task->change.version);
    } else {
        reply_error(task->request, &task->error);
    }
    session_release(task->session);
    task_free(task);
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
    struct task *task = request->context;
    size_t total = task->body.length + bytes.length;
    if (check_size((int64_t)total, &task->error) &&
        budget_hold(&request->charge, total, &task->error)) {
        buffer_add(&task->body, bytes);
    } else {
        reply_error(request, &task->error);
        task_free(task);
    }
    return true;
}

/* Writing counts as using the session, and reading does not. */
static void on_end(struct request *request)
{
    struct task *task = request->context;
    session_hold(task->session);
    work_submit(LANE_FILES, &task->job, write_body, on_written);
}

static void on_broken_off(struct request *request)
{
    task_free(request->context);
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
    task_new(request, session);
    request_read_stream(request, &sink);
}
