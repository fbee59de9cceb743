/*
 * GET of an archive. A worker makes the next piece only when the last has been sent, so a slow
 * reader costs one piece of memory and no worker.
 */
#include <sys/param.h>

#include "base/log.h"
#include "server/api/rest.h"
#include "server/limits/budget.h"
#include "server/workspace/pack.h"
#include "server/workspace/path.h"

struct task {
    struct request *request; /* NULL once it has finished. */
    struct session *session;
    char *folder;
    struct pack pack;
    struct charge charge;
    bool busy, ok, replied;
    struct job job;
    struct error error;
};

static void discard(struct job *job)
{
    pack_discard(&CONTAINER_OF(job, struct task, job)->pack);
}

static void on_discarded(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    session_release(task->session);
    budget_set(&task->charge, 0);
    free(task->folder);
    free(task);
}

static void on_finished(struct request *request)
{
    struct task *task = request->context;
    task->request = NULL;
    if (!task->busy)
        work_submit(LANE_FILES, &task->job, discard, on_discarded);
}

static void step(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->ok = pack_step(&task->pack, &task->error);
}

static void on_stepped(struct job *job);

static void start_step(struct task *task)
{
    task->busy = true;
    work_submit(LANE_FILES, &task->job, step, on_stepped);
}

static ssize_t on_pull(struct request *request, char *out, size_t most)
{
    struct task *task = request->context;
    if (task->busy)
        return STREAM_WAIT;
    if (!task->ok) {
        log_line("session %s: an archive was broken off: %s", task->session->id,
                 task->error.message);
        return STREAM_ABORT;
    }
    size_t count = MIN(task->pack.out.length, most);
    if (count > 0) {
        memcpy(out, task->pack.out.data, count);
        buffer_consume(&task->pack.out, count);
        return (ssize_t)count;
    }
    if (task->pack.done)
        return STREAM_END;
    start_step(task);
    return STREAM_WAIT;
}

static void reply(struct task *task)
{
    task->replied = true;
    if (!task->ok) {
        reply_error(task->request, &task->error);
        return;
    }
    OWNED_STRING name =
        xasprintf("%s.%s", task->folder[0] != '\0' ? path_name(task->folder) : "workspace",
                  task->pack.zip ? "zip" : "tar.gz");
    trail_file(task->session, request_actor(task->request), "archive.download", task->folder, -1);
    reply_stream(task->request, path_mime_type(name), on_pull);
    reply_as_download(task->request, name);
}

static void on_stepped(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->busy = false;
    task->ok = task->ok && session_check_open(task->session, &task->error) &&
               budget_hold(&task->charge, pack_memory(&task->pack), &task->error);
    if (task->request == NULL)
        work_submit(LANE_FILES, job, discard, on_discarded);
    else if (task->replied)
        request_continue(task->request);
    else
        reply(task);
}

void archive_download(struct request *request, struct session *session)
{
    struct error err;
    const char *format = query_get(&request->query, "format");
    bool zip = format == NULL || strcmp(format, "zip") == 0;
    if (!zip && strcmp(format, "tar.gz") != 0) {
        reply_failure(request, ERROR_INVALID_REQUEST, "`format` must be zip or tar.gz");
        return;
    }
    if (!parameter_path(request, &err)) {
        reply_error(request, &err);
        return;
    }
    struct task *task = request->context = xcalloc(1, sizeof *task);
    task->request = request;
    task->session = session_hold(session);
    task->charge.account = request->charge.account;
    task->folder = string_take(&request->file_path); /* A worker may outlast the request. */
    pack_init(&task->pack, session->id, task->folder, zip);
    request->finished = on_finished;
    start_step(task);
}
