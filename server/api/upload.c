/*
 * PUT of a file. One buffer fills from the network while a worker writes the other, so an upload
 * of any size costs two buffers, and a slow disk slows only its own client.
 */
#include "server/api/upload.h"

#include <sys/param.h>

#include "base/utf8.h"
#include "server/api/rest.h"
#include "server/budget.h"
#include "server/limits.h"
#include "server/store/store.h"

/* Larger is faster on a busy host, where each change of hands waits for a processor. */
#define HUGE_BUFFER_BYTES (4 * MIB)
#define LARGE_BUFFER_BYTES (1 * MIB)
#define SMALL_BUFFER_BYTES (32 * KIB)

struct upload {
    struct request *request; /* NULL once it has been answered or has broken off. */
    struct session *session;
    char *path;
    spool_handler *spooled; /* NULL to store the file at `path`. */
    struct incoming file;
    struct buffer filling, writing;
    size_t buffer_bytes;
    struct charge charge;
    int64_t received, reserved;
    bool whole;   /* The body has ended. */
    bool busy;    /* With a worker, or waiting for a count. */
    bool counted; /* Just now, so a refusal is final. */
    bool last, ok;
    struct job job;
    struct waiter count;
    struct error error;
};

static void advance(struct upload *upload);

static void discard(struct job *job)
{
    incoming_discard(&CONTAINER_OF(job, struct upload, job)->file);
}

static void on_discarded(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    disk_unreserve(upload->session, upload->reserved,
                   upload->last && upload->ok && upload->spooled == NULL);
    session_release(upload->session);
    budget_set(&upload->charge, 0);
    buffer_drop(&upload->filling);
    buffer_drop(&upload->writing);
    free(upload->path);
    free(upload);
}

/* What was just written goes on its way to the disk, and with the last of it all must arrive. */
static bool keep(struct upload *upload)
{
    if (upload->last)
        return store_flush(&upload->error) &&
               incoming_commit(&upload->file, upload->session->id, upload->path, &upload->error);
    if (upload->writing.length >= LARGE_BUFFER_BYTES)
        incoming_begin_sync(&upload->file);
    return true;
}

static void write_out(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    upload->ok = incoming_write(&upload->file, upload->writing.data, upload->writing.length,
                                &upload->error) &&
                 (upload->spooled != NULL || keep(upload));
    buffer_truncate(&upload->writing, 0);
}

static void refuse(struct upload *upload)
{
    /* Now, because the client's next upload may come before the file has been discarded. */
    disk_unreserve(upload->session, upload->reserved, false);
    upload->reserved = 0;
    reply_error(upload->request, &upload->error);
    upload->request = NULL;
}

static void deliver(struct upload *upload)
{
    if (upload->spooled != NULL) {
        upload->spooled(upload->request, upload->session, upload->file, upload->reserved);
        upload->reserved = 0;
    } else {
        events_publish_text(&upload->session->events, EVENT_FILE, upload->path);
        reply_json(
            upload->request, 201,
            json_pack("{s:s, s:I}", "path", upload->path, "size", (json_int_t)upload->received));
    }
}

static void on_written(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    upload->busy = false;
    if (upload->ok && upload->last) {
        deliver(upload);
        on_discarded(job);
        return;
    }
    if (!upload->ok && upload->request != NULL)
        refuse(upload);
    advance(upload);
}

static void on_counted(struct waiter *waiter, const struct error *err)
{
    struct upload *upload = CONTAINER_OF(waiter, struct upload, count);
    upload->busy = false;
    upload->counted = true;
    advance(upload);
}

/* Hands the full buffer to a worker, once the session is known to have room for it. */
static void flush(struct upload *upload)
{
    int64_t more = MAX(upload->received, upload->request->content_length) - upload->reserved;
    bool reserves = more > 0 || upload->received == 0;
    if (reserves && !upload->counted && disk_unsure(upload->session, more)) {
        upload->busy = true;
        upload->count.done = on_counted;
        disk_count(upload->session, &upload->count);
        return;
    }
    upload->counted = false;
    if (!session_check_open(upload->session, &upload->error) || !disk_check_host(&upload->error) ||
        (reserves && !disk_reserve(upload->session, more, &upload->error))) {
        refuse(upload);
        return;
    }
    upload->reserved += more;

    struct buffer empty = upload->writing;
    upload->writing = upload->filling;
    upload->filling = empty;
    upload->last = upload->whole;
    upload->busy = true;
    work_submit(LANE_FILES, &upload->job, write_out, on_written);
    if (!upload->whole)
        request_continue(upload->request);
}

static void advance(struct upload *upload)
{
    if (!upload->busy && upload->request != NULL &&
        (upload->whole || upload->filling.length >= upload->buffer_bytes))
        flush(upload);
    if (!upload->busy && upload->request == NULL)
        work_submit(LANE_FILES, &upload->job, discard, on_discarded);
}

static bool on_data(struct request *request, struct slice bytes)
{
    struct upload *upload = request->context;
    if (upload->filling.length >= upload->buffer_bytes)
        return false;
    buffer_add(&upload->filling, bytes);
    upload->received += (int64_t)bytes.length;
    advance(upload);
    return true;
}

static void on_end(struct request *request)
{
    struct upload *upload = request->context;
    upload->whole = true;
    advance(upload);
}

static void on_broken_off(struct request *request)
{
    struct upload *upload = request->context;
    upload->request = NULL;
    advance(upload);
}

static bool check_upload(const struct request *request, const struct session *session,
                         struct error *err)
{
    if (!utf8_valid(slice_of(request->file_path)))
        return fail(err, ERROR_INVALID_PATH,
                    "the path is not UTF-8; encode it as UTF-8 before escaping it");
    const char *type = request_header(request, "Content-Type");
    if (type != NULL && strncmp(type, "multipart/form-data", strlen("multipart/form-data")) == 0)
        return fail(err, ERROR_MEDIA_TYPE,
                    "send the file's own bytes as the body, not a form; with curl, use -T FILE");
    if (request->content_length > mb_to_bytes(session->settings.disk_mb))
        return fail(err, ERROR_DISK_LIMIT,
                    "the file is larger than the session's limit of %jd MiB (`limits.disk_mb`); "
                    "raise the limit",
                    (intmax_t)session->settings.disk_mb);
    return disk_check_host(err) && (!session->disk.exact || session->disk.count != NULL ||
                                    disk_check_room(session, request->content_length, err));
}

void upload_spool(struct request *request, struct session *session, spool_handler *spooled)
{
    static const struct body_sink sink = { on_data, on_end, on_broken_off };
    struct error err;
    if (!check_upload(request, session, &err)) {
        reply_error(request, &err);
        return;
    }
    struct upload *upload = request->context = xcalloc(1, sizeof *upload);
    upload->request = request;
    upload->session = session_hold(session);
    upload->path = xstrdup(request->file_path);
    upload->spooled = spooled;
    upload->file.fd = -1;
    upload->charge.account = request->charge.account;

    /* Where memory is short, an upload goes more slowly rather than not at all. */
    bool large =
        request->content_length < 0 || request->content_length > (int64_t)SMALL_BUFFER_BYTES;
    upload->buffer_bytes = large && budget_hold(&upload->charge, 2 * LARGE_BUFFER_BYTES, &err)
                               ? LARGE_BUFFER_BYTES
                               : SMALL_BUFFER_BYTES;
    if (request->content_length > (int64_t)(16 * HUGE_BUFFER_BYTES) &&
        budget_hold(&upload->charge, 2 * HUGE_BUFFER_BYTES, &err)) {
        /* At once, and with room for a last piece: growing would take half as much again. */
        upload->buffer_bytes = HUGE_BUFFER_BYTES - 128 * KIB;
        buffer_reserve(&upload->filling, HUGE_BUFFER_BYTES);
        buffer_reserve(&upload->writing, HUGE_BUFFER_BYTES);
    }
    request_read_stream(request, &sink);
}

void upload_begin(struct request *request, struct session *session)
{
    upload_spool(request, session, NULL);
}
