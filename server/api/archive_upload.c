/* PUT of an archive: it is spooled, and then unpacked step by step as the session has room. */
#include <inttypes.h>
#include <sys/param.h>

#include "server/api/rest.h"
#include "server/api/upload.h"
#include "server/limits/budget.h"
#include "server/limits/disk_floor.h"
#include "server/limits/limits.h"
#include "server/session/files.h"
#include "server/store/store.h"
#include "server/workspace/path.h"
#include "server/workspace/reader.h"
#include "server/workspace/unpack.h"

/* Claimed beyond what is needed so far, so that small files do not each take a step. */
static const struct tree_size AHEAD = { 4 * MIB, 256 };

struct task {
    struct list node;
    struct request *request;
    struct session *session;
    struct incoming file;
    struct unpack unpack; /* What it is allowed is what the task has claimed. */
    struct charge charge;
    bool ok;
    struct job job;
    struct waiter count;
    struct error error;
};

static struct list tasks = { &tasks, &tasks };

static void finish(struct task *task)
{
    const struct unpack *unpack = &task->unpack;
    if (task->ok) {
        trail_file(task->session, request_actor(task->request), "archive.upload", unpack->folder,
                   unpack->file_bytes);
        files_announce(task->session, unpack->folder);
        reply_json(task->request, 201,
                   json_pack("{s:s, s:I, s:I}", "path", unpack->folder, "entries",
                             (json_int_t)unpack->entries, "size", (json_int_t)unpack->file_bytes));
    } else {
        reply_error(task->request, &task->error);
    }
    list_remove(&task->node);
    disk_unreserve(task->session, unpack->allowed.bytes, false);
    session_release(task->session);
    budget_set(&task->charge, 0);
    free(task);
}

static void on_recounted(struct waiter *waiter, const struct error *err)
{
    finish(CONTAINER_OF(waiter, struct task, count));
}

static void discard(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    unpack_discard(&task->unpack);
    incoming_discard(&task->file);
}

/* Only a count can tell how much was added, and how much replaced. */
static void on_discarded(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->count.done = on_recounted;
    if (task->unpack.at_end)
        disk_count(task->session, &task->count);
    else
        finish(task);
}

static bool claim_entries(struct task *task, struct error *err)
{
    int64_t room = limits.max_files - task->session->disk.used.entries;
    list_for_each (other, &tasks, struct task, node)
        if (other != task && other->session == task->session)
            room -= other->unpack.allowed.entries;
    if (task->unpack.needed.entries > room)
        return fail(err, ERROR_DISK_LIMIT,
                    "the archive would take the session past its limit of %" PRId64
                    " files (max_files); delete some",
                    limits.max_files);
    int64_t spare = room - task->unpack.needed.entries;
    task->unpack.allowed.entries = task->unpack.needed.entries + MIN(AHEAD.entries, spare / 2);
    return true;
}

static bool claim_bytes(struct task *task, struct error *err)
{
    int64_t more = task->unpack.needed.bytes - task->unpack.allowed.bytes;
    if (more <= 0)
        return true;
    if (disk_reserve(task->session, more + AHEAD.bytes, err))
        more += AHEAD.bytes;
    else if (!disk_reserve(task->session, more, err))
        return false;
    task->unpack.allowed.bytes += more;
    return disk_floor_check(task->file.fd, more, err);
}

static void step(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->ok = unpack_step(&task->unpack, &task->error) &&
               (!task->unpack.done || store_flush(&task->error));
}

static void advance(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct error *err = &task->error;
    if (task->ok && !task->unpack.done)
        task->ok = session_check_open(task->session, err) &&
                   ((disk_check_host(err) && claim_entries(task, err) && claim_bytes(task, err)) ||
                    unpack_blame(&task->unpack, err));
    if (task->ok && !task->unpack.done)
        work_submit(LANE_FILES, job, step, advance);
    else
        work_submit(LANE_FILES, job, discard, on_discarded);
}

static void on_counted(struct waiter *waiter, const struct error *err)
{
    advance(&CONTAINER_OF(waiter, struct task, count)->job);
}

static void on_spooled(struct request *request, struct session *session, struct incoming file,
                       int64_t bytes)
{
    struct task *task = xcalloc(1, sizeof *task);
    list_append(&tasks, &task->node);
    task->request = request;
    task->session = session_hold(session);
    task->charge.account = request->charge.account;
    task->file = file;
    unpack_init(&task->unpack, file.fd, session->id, request->file_path);
    task->unpack.allowed.bytes = bytes; /* The archive is not held against what it unpacks to. */
    task->ok = budget_hold(&task->charge, reader_memory(bytes), &task->error);
    task->count.done = on_counted;
    disk_count(session, &task->count);
}

void archive_upload(struct request *request, struct session *session)
{
    struct error err;
    if (parameter_path(request, &err))
        upload_spool(request, session, on_spooled);
    else
        reply_error(request, &err);
}
