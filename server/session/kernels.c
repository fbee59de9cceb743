#include "server/session/kernels.h"

#include <inttypes.h>

#include "base/hex.h"
#include "server/limits/limits.h"
#include "server/session/standing.h"

const char *kernels_language_name(enum language language)
{
    return language == LANGUAGE_BASH ? "bash" : "python";
}

struct kernel *kernels_find(struct session *session, const char *id, struct error *err)
{
    kernels_for_each (kernel, session)
        if (id[0] != '\0' && strcmp(kernel->id, id) == 0)
            return kernel;
    error_set(err, ERROR_KERNEL_NOT_FOUND, "the session has no kernel with that id");
    return NULL;
}

void kernels_advance(struct session *session)
{
    kernels_for_each (kernel, session)
        kernel_advance(kernel);
}

/* Adding */

struct kernel *kernels_extend(struct session *session)
{
    struct kernel *kernel = xcalloc(1, sizeof *kernel);
    kernel_init(kernel, session);
    kernel->held = session->halted;
    return kernel;
}

/* A halt goes down the list, whose order must not change beneath it. */
static struct kernel *reuse_place(struct session *session)
{
    kernels_for_each (kernel, session) {
        if (!kernel->vacant || session->kernel.held)
            continue;
        list_remove(&kernel->node);
        list_append(&session->kernels, &kernel->node);
        free(string_take(&kernel->cwd));
        kernel->vacant = false;
        kernel->recovery.fate = FATE_KEPT;
        return kernel;
    }
    return NULL;
}

struct kernel *kernels_add(struct session *session, enum language language, const char *cwd,
                           struct error *err)
{
    int64_t places = 0;
    int64_t in_use = 0;
    kernels_for_each (kernel, session) {
        places++;
        in_use += !kernel->vacant;
    }
    if (!session_check_open(session, err))
        return NULL;
    if (cwd != NULL && strlen(cwd) > PATH_MAX_BYTES) {
        error_set(err, ERROR_INVALID_PATH, "`cwd` is longer than %d bytes", PATH_MAX_BYTES);
        return NULL;
    }
    struct kernel *kernel = in_use < limits.max_kernels ? reuse_place(session) : NULL;
    if (kernel == NULL && (in_use >= limits.max_kernels || places == KERNELS_MAX)) {
        error_set(err, ERROR_QUOTA,
                  "the session has its limit of %" PRId64 " kernels (max_kernels); remove one",
                  limits.max_kernels);
        return NULL;
    }
    if (kernel == NULL)
        kernel = kernels_extend(session);
    random_hex(kernel->id, KERNEL_ID_DIGITS);
    kernel->language = language;
    kernel->cwd = cwd != NULL ? xstrdup(cwd) : NULL;
    standing_store(session, false, NULL);
    return kernel;
}

/* Restarting one */

struct restart {
    struct turn turn;
    struct kernel *kernel;
    struct waiter *waiter;
    bool removes;
};

static void on_turn(struct waiter *waiter, const struct error *err)
{
    struct restart *restart = CONTAINER_OF(waiter, struct restart, turn.waiter);
    struct kernel *kernel = restart->kernel;
    if (err == NULL) {
        recovery_reset(kernel);
        kernel_discard_process(kernel);
        kernel->vacant |= restart->removes;
        standing_store(kernel->session, false, restart->waiter);
        kernel_end_turn(kernel);
    } else {
        restart->waiter->done(restart->waiter, err);
    }
    session_release(kernel->session);
    free(restart);
}

static void restart_one(struct kernel *kernel, bool removes, struct waiter *waiter)
{
    struct restart *restart = xcalloc(1, sizeof *restart);
    *restart = (struct restart){ { .waiter.done = on_turn }, kernel, waiter, removes };
    session_hold(kernel->session);
    kernel_stop_cells(kernel, STOP_RESTART);
    kernel_take_turn(kernel, &restart->turn);
}

void kernels_restart(struct kernel *kernel, struct waiter *waiter)
{
    restart_one(kernel, false, waiter);
}

void kernels_remove(struct kernel *kernel, struct waiter *waiter)
{
    static const struct error removed = { ERROR_KERNEL_NOT_FOUND, "the kernel has been removed" };
    kernel->id[0] = '\0';
    waiters_finish(&kernel->waiters, &removed);
    restart_one(kernel, true, waiter);
}

/* All at once */

void kernels_restart_all(struct session *session, struct waiter *waiter)
{
    bool cell_runs = false;
    session->replacing_sandbox = true;
    kernels_for_each (kernel, session) {
        recovery_reset(kernel);
        kernel_stop_cells(kernel, STOP_RESTART);
        kernel_release_victim(kernel);
        kernel->failed_starts = kernel->starts = 0;
        cell_runs |= kernel->running != NULL && !kernel->running->request.silent;
        if (kernel->running != NULL && kernel->running->request.silent)
            kernel->running->stop = STOP_RESTART;
    }
    commands_stop(session, NULL, STOP_RESTART);
    events_publish_text(&session->events, EVENT_SESSION, "restarted");
    list_append(&session->kernel.waiters, &waiter->node);

    /* A running cell is stopped first, so that its reply has all of its output. */
    if (!cell_runs)
        kernel_guest_lost(session, "it was replaced");
}

void kernels_close(struct session *session, enum stop_reason reason, const struct error *err)
{
    kernels_for_each (kernel, session)
        kernel->closed = true;
    kernels_for_each (kernel, session)
        kernel_cancel_queue(kernel, reason);
    commands_stop(session, NULL, reason);
    kernels_for_each (kernel, session) {
        waiters_finish(&kernel->waiters, err);
        waiters_finish(&kernel->turns, err);
        saves_give_up(kernel, err);
        if (kernel->running != NULL)
            kernel->running->stop = reason;
    }
    kernel_guest_lost(session, "it was closed");
    kernels_for_each (kernel, session) {
        kernel_release_victim(kernel);
        timer_stop(&kernel->soon);
    }
}

void kernels_drop(struct session *session)
{
    kernels_for_each (kernel, session) {
        kernel_drop(kernel);
        if (kernel != &session->kernel)
            free(kernel);
    }
}
