#include "server/session/fork.h"

#include "server/limits/limits.h"
#include "server/packages/site.h"
#include "server/session/admission.h"
#include "server/session/halt.h"
#include "server/session/standing.h"
#include "server/workspace/documents.h"
#include "server/workspace/save_files.h"
#include "server/workspace/workspace.h"

/* Its steps are the functions below, from the last to the first. */
struct fork {
    struct session *parent;
    unsigned manner;
    struct timer start;
    struct halt halt;
    struct waiter step;
    struct job job;
    struct save_list saves;
    int64_t copy_bytes; /* The most to copy of each, or 0 if they can be shared as they are. */
    struct tree_size most;
    bool copied;
    struct error error;
    size_t count;
    struct session *children[];
};

static void on_kernel_ready(struct waiter *waiter, const struct error *err)
{
    /* A failure is for the first cell to find, which tries again. */
}

static void finish(struct waiter *step, const struct error *err)
{
    struct fork *fork = CONTAINER_OF(step, struct fork, step);
    halt_end(&fork->halt);
    while (fork->count > 0) {
        struct session *child = session_ref(fork->children[--fork->count]);
        child->opening.done(&child->opening, err);
        child->opening.done = on_kernel_ready;
        if (child->phase == SESSION_OPEN && !child->paused)
            kernel_wait_ready(&child->kernel, &child->opening);
        session_unref(child);
    }
    session_release(fork->parent);
    free(fork);
}

static bool pass_on_save(struct fork *fork, size_t i, int64_t number)
{
    const char *from = i == 0 ? fork->parent->id : fork->children[0]->id;
    const char *to = fork->children[i]->id;
    if (i == 0 && fork->copy_bytes > 0)
        return save_files_copy(from, to, number, fork->copy_bytes, &fork->error);
    return save_files_share(from, to, number, &fork->error);
}

static void run_copy(struct job *job)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    const char *from = fork->parent->id;
    struct error *err = &fork->error;
    struct tree_size packages = site_measure(from);
    struct tree_size most = { fork->most.bytes - packages.bytes,
                              fork->most.entries - packages.entries };
    fork->copied = most.bytes >= 0 ||
                   fail(err, ERROR_DISK_LIMIT,
                        "the session's packages are more than the new `limits.disk_mb`; raise it");
    for (size_t i = 0; fork->copied && i < fork->count; i++) {
        const char *to = fork->children[i]->id;
        fork->copied = workspace_copy(from, to, most, err) && site_share(from, to, err) &&
                       documents_share(from, to, err);
        for (size_t j = 0; fork->copied && j < fork->saves.count; j++)
            fork->copied = pass_on_save(fork, i, fork->saves.of[j].number);
    }
    for (size_t i = 0; fork->copied && i < fork->count; i++)
        fork->copied = workspace_sync(fork->children[i]->id, err);
}

static void on_copied(struct job *job)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    halt_end(&fork->halt);
    fork->step.done = finish;
    if (fork->copied)
        standing_store_all(fork->children, fork->count, &fork->step);
    else
        finish(&fork->step, &fork->error);
}

static void inherit_variables(struct kernel *child, const struct kernel *parent)
{
    struct saves *saves = &child->saves;
    saves->exists = parent->saves.exists;
    saves->number = parent->saves.number;
    saves->bytes = parent->saves.bytes;
    json_object_update(saves->lost, parent->saves.lost);
    child->recovery.fate = parent->recovery.fate;
    json_object_update(child->recovery.lost, parent->recovery.lost);
    recovery_note_pause(child);
}

static void inherit(struct session *child, const struct session *parent, unsigned manner)
{
    kernels_for_each (kernel, parent) {
        if (kernel->id[0] == '\0')
            continue;
        struct kernel *heir = kernel == &parent->kernel ? &child->kernel : kernels_extend(child);
        memcpy(heir->id, kernel->id, sizeof heir->id);
        heir->language = kernel->language;
        heir->cwd = kernel->cwd != NULL ? xstrdup(kernel->cwd) : NULL;
        if ((manner & FORK_FILES_ONLY) == 0)
            inherit_variables(heir, kernel);
    }
    child->saves.last_number = parent->saves.last_number;
    child->disk.counted = false;
}

static void on_saved(struct waiter *step, const struct error *err)
{
    struct fork *fork = CONTAINER_OF(step, struct fork, step);
    if (err != NULL) {
        finish(step, err);
        return;
    }
    for (size_t i = 0; i < fork->count; i++)
        inherit(fork->children[i], fork->parent, fork->manner);
    fork->saves = saves_list(fork->children[0]);

    /* The sandbox that wrote it may still hold it open, to change it or to add to it. */
    fork->copy_bytes = fork->parent->guest != NULL ? saves_most_bytes(fork->parent) : 0;
    work_submit(LANE_SAVE, &fork->job, run_copy, on_copied);
}

static void on_halted(struct waiter *step, const struct error *err)
{
    struct fork *fork = CONTAINER_OF(step, struct fork, step);
    step->done = on_saved;
    if (err == NULL && (fork->manner & FORK_FILES_ONLY) == 0)
        halt_save(&fork->halt, step);
    else
        on_saved(step, err);
}

/* A moment later, so that whoever asked is waiting before anything can fail. */
static void on_start(struct timer *timer)
{
    struct fork *fork = CONTAINER_OF(timer, struct fork, start);
    fork->step.done = on_halted;
    if (session_check_open(fork->parent, &fork->error))
        halt_begin(&fork->halt, fork->parent, &fork->step);
    else
        finish(&fork->step, &fork->error);
}

struct session *fork_begin(struct session *parent, const char *by, const struct settings *settings,
                           size_t count, unsigned manner, struct error *err)
{
    bool paused = (manner & FORK_PAUSED) != 0;
    if (paused ? !admission_check_paused_create(parent->tenant, (int64_t)count, err)
               : !admission_check_create(parent->tenant, settings, (int64_t)count, false, err))
        return NULL;
    struct fork *fork = xcalloc(1, sizeof *fork + count * sizeof(struct session *));
    *fork = (struct fork){ .parent = session_hold(parent),
                           .manner = manner,
                           .most = { mb_to_bytes(settings->disk_mb), limits.max_files },
                           .count = count };
    for (size_t i = 0; i < count; i++) {
        struct session *child = fork->children[i] = session_new(NULL);
        settings_drop(&child->settings);
        child->settings = settings_copy(settings);
        memcpy(child->parent_id, parent->id, sizeof child->parent_id);
        memcpy(child->fork_id, fork->children[0]->id, sizeof child->fork_id);
        child->paused = child->paused_by_user = paused;
        session_enrol(child, parent->tenant, by);
    }
    timer_start(&fork->start, 0, on_start);
    return fork->children[0];
}
