#include "server/session/transfer.h"

#include <sys/param.h>

#include "server/limits/budget.h"
#include "server/limits/limits.h"
#include "server/session/files.h"
#include "server/store/store.h"
#include "server/workspace/attributes.h"
#include "server/workspace/resolve.h"

/* Larger is faster on a busy host, where each change of hands waits for a processor. */
#define HUGE_BUFFER_BYTES (4 * MIB)
#define LARGE_BUFFER_BYTES (1 * MIB)
#define SMALL_BUFFER_BYTES (32 * KIB)

struct transfer {
    struct transfer_owner *owner; /* NULL once it has been abandoned. */
    struct session *session;
    char *path, *by;
    bool follows_links;
    struct buffer attributes;
    struct incoming file;
    struct buffer filling, writing;
    size_t buffer_bytes;
    struct charge charge;
    int64_t expected, received, reserved;
    bool whole;   /* All has been added. */
    bool stalled; /* The owner waits for room. */
    bool busy;    /* With a worker, or waiting for a count. */
    bool counted; /* Just now, so a refusal is final. */
    bool last, ok;
    struct job job;
    struct waiter count;
    struct error error;
};

static void advance(struct transfer *transfer);

static void destroy(struct transfer *transfer)
{
    session_release(transfer->session);
    budget_set(&transfer->charge, 0);
    buffer_drop(&transfer->attributes);
    buffer_drop(&transfer->filling);
    buffer_drop(&transfer->writing);
    free(transfer->path);
    free(transfer->by);
    free(transfer);
}

static void discard(struct job *job)
{
    incoming_discard(&CONTAINER_OF(job, struct transfer, job)->file);
}

static void on_discarded(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    disk_unreserve(transfer->session, transfer->reserved, false);
    if (transfer->owner != NULL)
        transfer->owner->done(transfer->owner, NULL, &transfer->error);
    destroy(transfer);
}

static bool commit(struct transfer *transfer, struct error *err)
{
    const char *session = transfer->session->id;
    if (transfer->follows_links) {
        OWNED_STRING clean = string_take(&transfer->path);
        if (!resolve_links(session, clean, FOLLOW_LAST_LINK, &transfer->path, err))
            return false;
    }
    return attributes_write(transfer->file.fd, buffer_slice(&transfer->attributes), err) &&
           store_flush(err) && incoming_commit(&transfer->file, session, transfer->path, err);
}

/* What was just written goes on its way to the disk, and with the last of it all must arrive. */
static bool keep(struct transfer *transfer)
{
    if (transfer->last)
        return commit(transfer, &transfer->error);
    if (transfer->writing.length >= LARGE_BUFFER_BYTES)
        incoming_begin_sync(&transfer->file);
    return true;
}

static void write_out(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    transfer->ok = incoming_write(&transfer->file, transfer->writing.data, transfer->writing.length,
                                  &transfer->error) &&
                   (transfer->path == NULL || keep(transfer));
    buffer_truncate(&transfer->writing, 0);
}

static void deliver(struct transfer *transfer)
{
    const struct transfer_result result = { transfer->session, transfer->received, transfer->file };
    if (transfer->path != NULL) {
        disk_unreserve(transfer->session, transfer->reserved, true);
        trail_file(transfer->session, transfer->by, "file.upload", transfer->path,
                   transfer->received);
        files_announce(transfer->session, transfer->path);
    }
    if (transfer->owner != NULL)
        transfer->owner->done(transfer->owner, &result, NULL);
    destroy(transfer);
}

static void resume(struct transfer *transfer)
{
    transfer->busy = false;
    advance(transfer);
    if (transfer->stalled && transfer->owner != NULL &&
        transfer->filling.length < transfer->buffer_bytes) {
        transfer->stalled = false;
        transfer->owner->has_room(transfer->owner);
    }
}

static void on_written(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    if (transfer->ok && transfer->last && (transfer->owner != NULL || transfer->path != NULL))
        deliver(transfer);
    else
        resume(transfer);
}

static void on_counted(struct waiter *waiter, const struct error *err)
{
    struct transfer *transfer = CONTAINER_OF(waiter, struct transfer, count);
    transfer->counted = true;
    resume(transfer);
}

/* Hands the full buffer to a worker, once the session is known to have room for it. */
static void flush(struct transfer *transfer)
{
    struct session *session = transfer->session;
    int64_t more = MAX(transfer->received, transfer->expected) - transfer->reserved;
    bool reserves = more > 0 || transfer->received == 0;
    if (reserves && !transfer->counted && disk_unsure(session, more)) {
        transfer->busy = true;
        transfer->count.done = on_counted;
        disk_count(session, &transfer->count);
        return;
    }
    transfer->counted = false;
    transfer->ok = session_check_open(session, &transfer->error) &&
                   disk_check_host(&transfer->error) &&
                   (!reserves || disk_reserve(session, more, &transfer->error));
    if (!transfer->ok)
        return;
    transfer->reserved += more;

    struct buffer empty = transfer->writing;
    transfer->writing = transfer->filling;
    transfer->filling = empty;
    transfer->last = transfer->whole;
    transfer->busy = true;
    work_submit(LANE_FILES, &transfer->job, write_out, on_written);
}

static void advance(struct transfer *transfer)
{
    if (!transfer->busy && transfer->ok && transfer->owner != NULL &&
        (transfer->whole || transfer->filling.length >= transfer->buffer_bytes))
        flush(transfer);
    if (!transfer->busy && (!transfer->ok || transfer->owner == NULL)) {
        transfer->busy = true;
        work_submit(LANE_FILES, &transfer->job, discard, on_discarded);
    }
}

bool transfer_add(struct transfer *transfer, struct slice bytes)
{
    transfer->stalled = transfer->filling.length >= transfer->buffer_bytes;
    if (transfer->stalled)
        return false;
    buffer_add(&transfer->filling, bytes);
    transfer->received += (int64_t)bytes.length;
    advance(transfer);
    return true;
}

void transfer_end(struct transfer *transfer)
{
    transfer->whole = true;
    advance(transfer);
}

void transfer_abandon(struct transfer *transfer)
{
    transfer->owner = NULL;
    advance(transfer);
}

/* Only by what is known without a count. */
static bool check_size(const struct session *session, int64_t size, struct error *err)
{
    if (size > mb_to_bytes(session->settings.disk_mb))
        return fail(err, ERROR_DISK_LIMIT,
                    "the file is larger than the session's limit of %jd MiB (`limits.disk_mb`); "
                    "raise the limit",
                    (intmax_t)session->settings.disk_mb);
    return disk_check_host(err) && (!session->disk.exact || session->disk.count != NULL ||
                                    disk_check_room(session, size, err));
}

/* Where memory is short, a transfer goes more slowly rather than not at all. */
static void choose_buffers(struct transfer *transfer)
{
    struct error unused;
    bool large = transfer->expected < 0 || transfer->expected > (int64_t)SMALL_BUFFER_BYTES;
    transfer->buffer_bytes =
        large && budget_hold(&transfer->charge, 2 * LARGE_BUFFER_BYTES, &unused)
            ? LARGE_BUFFER_BYTES
            : SMALL_BUFFER_BYTES;
    if (transfer->expected > (int64_t)(16 * HUGE_BUFFER_BYTES) &&
        budget_hold(&transfer->charge, 2 * HUGE_BUFFER_BYTES, &unused)) {
        /* At once, and with room for a last piece: growing would take half as much again. */
        transfer->buffer_bytes = HUGE_BUFFER_BYTES - 128 * KIB;
        buffer_reserve(&transfer->filling, HUGE_BUFFER_BYTES);
        buffer_reserve(&transfer->writing, HUGE_BUFFER_BYTES);
    }
}

struct transfer *transfer_begin(struct session *session, const struct transfer_plan *plan,
                                struct transfer_owner *owner, struct error *err)
{
    if (!check_size(session, plan->size, err))
        return NULL;
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    *transfer = (struct transfer){
        .owner = owner,
        .session = session_hold(session),
        .path = plan->path != NULL ? xstrdup(plan->path) : NULL,
        .by = xstrdup(plan->by),
        .follows_links = plan->follows_links,
        .file.fd = -1,
        .charge.account = session->account,
        .expected = plan->size,
        .ok = true,
    };
    buffer_add(&transfer->attributes, plan->attributes);
    choose_buffers(transfer);
    return transfer;
}
