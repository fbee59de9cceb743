#include "server/session/saves.h"

#include <stdatomic.h>

#include "base/log.h"
#include "server/limits/limits.h"
#include "server/session/session.h"
#include "server/session/standing.h"
#include "server/session/twin.h"
#include "server/session/unfinished.h"
#include "server/workspace/save_files.h"

void saves_init(struct saves *saves)
{
    *saves = (struct saves){ .lost = json_object() };
    list_init(&saves->waiters);
}

void saves_drop(struct saves *saves)
{
    json_decref(saves->lost);
}

int64_t saves_most_bytes(const struct session *session)
{
    /* A pickle can be larger than what it describes, which may also be the template's. */
    enum { SPARE_MB = 1024 };
    return mb_to_bytes(2 * session->settings.limits.memory_mb + SPARE_MB);
}

struct save_list saves_list(const struct session *session)
{
    struct save_list list = { 0 };
    kernels_for_each (kernel, session)
        if (kernel->saves.exists)
            list.of[list.count++] = (struct save_file){ kernel->saves.number, kernel->saves.bytes };
    return list;
}

bool saves_lock(struct kernel *kernel)
{
    struct saves_shared *shared = &kernel->session->saves;
    if (shared->owner == NULL)
        shared->owner = kernel;
    return shared->owner == kernel;
}

static void on_released(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, saves.release);
    kernels_advance(session);
    session_unref(session);
}

void saves_unlock(struct kernel *kernel)
{
    struct session *session = kernel->session;
    if (session->saves.owner != kernel)
        return;
    session->saves.owner = NULL;
    if (session->kernels.next != session->kernels.previous &&
        !timer_running(&session->saves.release))
        timer_start(&session_ref(session)->saves.release, 0, on_released);
}

/* Removing */

struct removal {
    struct job job;
    struct waiter stored;
    struct kernel *kernel;
    int64_t first, last;
    struct save_list spared;
};

static void run_removal(struct job *job)
{
    const struct removal *removal = CONTAINER_OF(job, struct removal, job);
    save_files_remove(removal->kernel->session->id, removal->first, removal->last,
                      &removal->spared);
}

static void on_removed(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    session_unref(removal->kernel->session);
    free(removal);
}

/* Of those numbers, but for the saves that there are now. */
static struct removal *removal_of(struct kernel *kernel, int64_t first, int64_t last)
{
    struct removal *removal = xcalloc(1, sizeof *removal);
    *removal = (struct removal){ .kernel = kernel,
                                 .first = first,
                                 .last = last,
                                 .spared = saves_list(session_ref(kernel->session)) };
    return removal;
}

static void start_removal(struct removal *removal)
{
    work_submit(LANE_CLEANUP, &removal->job, run_removal, on_removed);
}

/* Even if the store still names it: variables that were given up must not come back. */
static void on_discarded(struct waiter *stored, const struct error *err)
{
    struct removal *removal = CONTAINER_OF(stored, struct removal, stored);
    struct kernel *kernel = removal->kernel;
    if (err != NULL)
        log_line("session %s: %s", kernel->session->id, err->message);
    kernel->saves.discards--;
    kernel_advance(kernel);
    start_removal(removal);
}

void saves_discard(struct kernel *kernel)
{
    struct saves *saves = &kernel->saves;
    if (!saves->exists)
        return;
    saves->exists = false;
    saves->discards++;
    json_object_clear(saves->lost);
    unfinished_revise(kernel->session);

    /* With any that a failed write left behind, unless another kernel's write is under way. */
    const struct kernel *owner = kernel->session->saves.owner;
    struct removal *removal =
        removal_of(kernel, owner == NULL || owner == kernel ? 0 : saves->number, saves->number);
    removal->stored.done = on_discarded;
    standing_store(kernel->session, true, &removal->stored);
}

bool saves_are_settled(const struct kernel *kernel)
{
    return kernel->saves.commit == NULL && kernel->saves.discards == 0;
}

/* Committing */

struct commit {
    struct job job;
    struct waiter stored;
    struct kernel *kernel;
    int64_t number, most_bytes, bytes;
    json_t *answer;
    bool ok;
    atomic_bool abandoned; /* What is in /tmp may then be a later save. */
    struct error error;
};

static void finish(struct kernel *kernel, const struct error *err)
{
    struct error explained;
    if (err != NULL) {
        explained = *err;
        if (err->kind != ERROR_SESSION_ENDED)
            error_prefix(&explained, "the variables could not be saved");
    }
    kernel->saves.attempts = 0;
    if (saves_wanted(kernel))
        saves_unlock(kernel);
    kernel->session->saves.changes += saves_wanted(kernel);
    waiters_finish(&kernel->saves.waiters, err != NULL ? &explained : NULL);
}

static void end_commit(struct commit *commit, const struct error *err)
{
    struct kernel *kernel = commit->kernel;
    if (!commit->abandoned) {
        kernel->saves.commit = NULL;
        finish(kernel, err);
    }
    kernel_advance(kernel);
    session_unref(kernel->session);
    json_decref(commit->answer);
    free(commit);
}

static void on_stored(struct waiter *stored, const struct error *err)
{
    struct commit *commit = CONTAINER_OF(stored, struct commit, stored);
    if (err == NULL) /* Or the store may still name one of them. */
        start_removal(removal_of(commit->kernel, 0, commit->number - 1));
    end_commit(commit, err);
}

static void run_accept(struct job *job)
{
    struct commit *commit = CONTAINER_OF(job, struct commit, job);
    commit->ok =
        !commit->abandoned && save_files_accept(commit->kernel->session->id, commit->number,
                                                commit->most_bytes, &commit->bytes, &commit->error);
}

static void on_accepted(struct job *job)
{
    struct commit *commit = CONTAINER_OF(job, struct commit, job);
    struct kernel *kernel = commit->kernel;
    struct saves *saves = &kernel->saves;
    if (!commit->ok || commit->abandoned) {
        start_removal(removal_of(kernel, commit->number, commit->number));
        end_commit(commit, &commit->error);
        return;
    }
    bool is_first = !saves->exists;
    saves->exists = true;
    saves->number = commit->number;
    saves->bytes = commit->bytes;
    json_object_clear(saves->lost);
    recovery_add_names(saves->lost, json_object_get(commit->answer, "lost"));
    kernel->recovery.cells_since_save = 0;
    standing_store(kernel->session, true, &commit->stored);
    if (is_first)
        unfinished_revise(kernel->session);
}

/* The kernel's part */

static void explain_failure(const struct execution *chore, struct error *err)
{
    const char *name = buffer_slice(&chore->error[ERROR_NAME].head).data;
    const char *message = buffer_slice(&chore->error[ERROR_MESSAGE].head).data;
    if (chore->status == STATUS_TIMEOUT)
        error_set(
            err, ERROR_CONFLICT,
            "that took more than %g s (save_timeout_s); delete large ones, or those that hang",
            limits.save_timeout_s);
    else if (chore->status == STATUS_OUT_OF_MEMORY)
        error_set(err, ERROR_CONFLICT,
                  "that needs more memory; delete some, or raise `limits.memory_mb`");
    else if (chore->stop == STOP_DISK && disk_is_over_limit(chore->session))
        error_set(err, ERROR_DISK_LIMIT,
                  "the session's files grew past its `limits.disk_mb` or max_files meanwhile; "
                  "delete some");
    else if (chore->status == STATUS_OUT_OF_DISK)
        error_set(err, ERROR_SERVER_FULL, "there is too little disk left; try again later");
    else if (chore->status == STATUS_OK)
        error_set(err, ERROR_CONFLICT, "the kernel's answer was not usable");
    else
        error_set(err, ERROR_CONFLICT, "%.300s", message[0] != '\0' ? message : name);
}

static void on_written(struct execution *chore)
{
    struct kernel *kernel = chore->kernel;
    struct saves *saves = &kernel->saves;
    OWNED_JSON answer = recovery_read_answer(chore);
    bool may_retry = execution_died(chore) && chore->stop == STOP_NONE;
    struct error err;
    explain_failure(chore, &err);
    execution_unref(chore);

    if (answer != NULL && saves_wanted(kernel)) {
        session_ref(kernel->session);
        saves->commit = xcalloc(1, sizeof *saves->commit);
        *saves->commit = (struct commit){ .stored.done = on_stored,
                                          .kernel = kernel,
                                          .number = ++kernel->session->saves.last_number,
                                          .most_bytes = saves_most_bytes(kernel->session),
                                          .answer = json_incref(answer) };
        work_submit(LANE_SAVE, &saves->commit->job, run_accept, on_accepted);
    } else if (saves_wanted(kernel) && !(may_retry && saves->attempts < RECOVERY_ATTEMPTS)) {
        saves_give_up(kernel, &err);
    }
}

void saves_begin(struct kernel *kernel)
{
    kernel->session->saves.changes++;
    twin_insist(kernel);
    kernel_do_chore(kernel,
                    json_pack("{s:s, s:s, s:I, s:i}", "task", "save", "path",
                              "/tmp/" SAVE_OUTGOING_NAME, "most_bytes",
                              (json_int_t)saves_most_bytes(kernel->session), "attempt",
                              (int)kernel->saves.attempts++),
                    on_written);
}

bool saves_wanted(const struct kernel *kernel)
{
    return !list_empty(&kernel->saves.waiters);
}

void saves_request(struct kernel *kernel, struct waiter *waiter)
{
    struct error err;
    if (!kernel->recovery.used) {
        waiter->done(waiter, NULL);
        return;
    }
    list_append(&kernel->saves.waiters, &waiter->node);
    if (!disk_check_host(&err))
        saves_give_up(kernel, &err);
    kernel_advance(kernel);
}

void saves_give_up(struct kernel *kernel, const struct error *err)
{
    struct saves *saves = &kernel->saves;
    if (saves->commit != NULL)
        saves->commit->abandoned = true;
    saves->commit = NULL;

    /* What the kernel has written would count as one of the session's files from now on. */
    if (saves->attempts > 0) {
        int64_t number = ++kernel->session->saves.last_number;
        save_files_set_aside(kernel->session->id, number);
        start_removal(removal_of(kernel, number, number));
    }
    finish(kernel, err);
}
