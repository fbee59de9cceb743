#include "server/session/fork.h"

#include "server/limits.h"
#include "server/session/admission.h"
#include "server/session/standing.h"
#include "server/store/save_files.h"
#include "server/workspace/workspace.h"

/* Its steps are the functions below, from the last to the first. */
struct fork {
    struct session *parent;
    struct timer start;
    bool has_turn;
    struct turn turn;
    struct waiter step;
    struct job job;
    int64_t save_number; /* Or 0. */
    int64_t copy_bytes;  /* The most to copy of that save, or 0 if it can be shared as it is. */
    struct tree_size most;
    bool copied;
    struct error error;
    size_t count;
    struct session *children[];
};

static void end_turn(struct fork *fork)
{
    if (fork->has_turn)
        kernel_end_turn(&fork->parent->kernel);
    fork->has_turn = false;
}

static void on_kernel_ready(struct waiter *waiter, const struct error *err)
{
    /* A failure is for the first cell to find, which tries again. */
}

static void finish(struct waiter *step, const struct error *err)
{
    struct fork *fork = CONTAINER_OF(step, struct fork, step);
    end_turn(fork);
    while (fork->count > 0) {
        struct session *child = session_ref(fork->children[--fork->count]);
        child->opening.done(&child->opening, err);
        child->opening.done = on_kernel_ready;
        if (child->phase == SESSION_OPEN)
            kernel_wait_ready(&child->kernel, &child->opening);
        session_unref(child);
    }
    session_release(fork->parent);
    free(fork);
}

static bool pass_on_save(struct fork *fork, size_t i)
{
    const char *from = i == 0 ? fork->parent->id : fork->children[0]->id;
    const char *to = fork->children[i]->id;
    if (i == 0 && fork->copy_bytes > 0)
        return save_files_copy(from, to, fork->save_number, fork->copy_bytes, &fork->error);
    return save_files_share(from, to, fork->save_number, &fork->error);
}

static void run_copy(struct job *job)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    const char *from = fork->parent->id;
    struct error *err = &fork->error;
    fork->copied = true;
    for (size_t i = 0; fork->copied && i < fork->count; i++) {
        const char *to = fork->children[i]->id;
        fork->copied = workspace_copy(from, to, fork->most, err) &&
                       (fork->save_number == 0 || pass_on_save(fork, i));
    }
    for (size_t i = 0; fork->copied && i < fork->count; i++)
        fork->copied = workspace_sync(fork->children[i]->id, err);
}

static void on_copied(struct job *job)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    end_turn(fork);
    fork->step.done = finish;
    if (fork->copied)
        standing_store_all(fork->children, fork->count, &fork->step);
    else
        finish(&fork->step, &fork->error);
}

static void inherit(struct session *child, const struct session *parent)
{
    struct saves *saves = &child->saves;
    saves->exists = parent->saves.exists;
    saves->number = saves->last_number = parent->saves.number;
    saves->bytes = parent->saves.bytes;
    json_object_update(saves->lost, parent->saves.lost);
    child->recovery.fate = parent->recovery.fate;
    json_object_update(child->recovery.lost, parent->recovery.lost);
    recovery_note_pause(child);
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
        inherit(fork->children[i], fork->parent);
    fork->save_number = fork->parent->saves.exists ? fork->parent->saves.number : 0;

    /* The sandbox that wrote it may still hold it open, to change it or to add to it. */
    fork->copy_bytes = fork->parent->guest != NULL ? saves_most_bytes(fork->parent) : 0;
    work_submit(LANE_SAVE, &fork->job, run_copy, on_copied);
}

static void on_turn(struct waiter *waiter, const struct error *err)
{
    struct fork *fork = CONTAINER_OF(waiter, struct fork, turn.waiter);
    fork->has_turn = err == NULL;
    fork->step.done = on_saved;
    if (err == NULL)
        saves_request(fork->parent, &fork->step);
    else
        finish(&fork->step, err);
}

/* A moment later, so that whoever asked is waiting before anything can fail. */
static void on_start(struct timer *timer)
{
    struct fork *fork = CONTAINER_OF(timer, struct fork, start);
    fork->turn.waiter.done = on_turn;
    if (session_check_open(fork->parent, &fork->error))
        kernel_take_turn(&fork->parent->kernel, &fork->turn);
    else
        finish(&fork->step, &fork->error);
}

struct session *fork_begin(struct session *parent, const struct settings *settings, size_t count,
                           struct error *err)
{
    if (!admission_check_create(parent->tenant, settings, (int64_t)count, false, err))
        return NULL;
    struct fork *fork = xcalloc(1, sizeof *fork + count * sizeof(struct session *));
    *fork = (struct fork){ .parent = session_hold(parent),
                           .most = { mb_to_bytes(settings->disk_mb), limits.max_files },
                           .count = count };
    for (size_t i = 0; i < count; i++) {
        struct session *child = fork->children[i] = session_new(NULL);
        settings_drop(&child->settings);
        child->settings = settings_copy(settings);
        memcpy(child->parent_id, parent->id, sizeof child->parent_id);
        memcpy(child->fork_id, fork->children[0]->id, sizeof child->fork_id);
        session_enrol(child, parent->tenant);
    }
    timer_start(&fork->start, 0, on_start);
    return fork->children[0];
}
