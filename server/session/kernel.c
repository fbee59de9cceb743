#include "server/session/kernel.h"

#include "base/log.h"
#include "server/session/kernel_process.h"
#include "server/session/pause.h"
#include "server/session/pool.h"
#include "server/session/session.h"
#include "server/session/twin.h"

enum {
    MAX_FAILED_STARTS = 3,
    MAX_STARTS = 4 * RECOVERY_ATTEMPTS, /* More than any one recovery takes. */
};

void kernel_init(struct kernel *kernel, struct session *session)
{
    *kernel = (struct kernel){ .session = session };
    list_init(&kernel->queue);
    list_init(&kernel->turns);
    list_init(&kernel->waiters);
    recovery_init(&kernel->recovery);
    saves_init(&kernel->saves);
    list_append(&session->kernels, &kernel->node);
}

void kernel_drop(struct kernel *kernel)
{
    twin_forget(kernel);
    recovery_drop(&kernel->recovery);
    saves_drop(&kernel->saves);
    free(kernel->cwd);
}

/* Ending executions */

static void dequeue(struct kernel *kernel, struct execution *execution)
{
    list_remove(&execution->node);
    kernel->queue_length--;
}

static void cancel_queue(struct kernel *kernel, enum stop_reason reason, const char *fate)
{
    for (struct execution *first;
         (first = list_first(&kernel->queue, struct execution, node)) != NULL;) {
        dequeue(kernel, first);
        first->stop = reason;
        history_conclude(kernel->session, first, (struct circumstances){ .sandbox_fate = fate });
    }
}

void kernel_release_victim(struct kernel *kernel)
{
    struct execution *victim = kernel->victim;
    if (victim == NULL)
        return;
    OWNED_STRING fate = (char *)kernel->victim_known.sandbox_fate;
    kernel->victim = NULL;
    history_conclude(kernel->session, victim, kernel->victim_known);
}

static bool can_recover(const struct kernel *kernel)
{
    return kernel->twin_of != 0 || kernel->saves.exists;
}

void kernel_answer(struct kernel *kernel, struct execution *execution, struct circumstances known)
{
    struct session *session = session_ref(kernel->session); /* Whoever is told may end it. */
    if (!execution->request.unasked)
        kernel->starts = 0;
    if (execution->count > 0 && kernel->state == KERNEL_ABSENT && can_recover(kernel) &&
        !kernel->closed) {
        kernel->victim = execution;
        kernel->victim_known = known;
        if (known.sandbox_fate != NULL)
            kernel->victim_known.sandbox_fate = xstrdup(known.sandbox_fate);
    } else {
        history_conclude(session, execution, known);
    }
    twin_settle_soon(kernel);
    kernels_advance(session);
    session_unref(session);
}

void kernel_requeue(struct kernel *kernel, struct execution *execution)
{
    list_append(kernel->queue.next, &execution->node); /* To the front. */
    kernel->queue_length++;
}

/* What comes next */

static void turn_away(struct kernel *kernel, const struct error *err, const char *fate)
{
    pool_doubt(templates_find(kernel->session->settings.template));
    kernel_release_victim(kernel);
    cancel_queue(kernel, STOP_NONE, fate);
    waiters_finish(&kernel->waiters, err);
    kernels_advance(kernel->session);
}

/* The sandbox stays, for commands, and so do the saved variables. */
void kernel_refuse_waiting(struct kernel *kernel, const struct error *err)
{
    struct session *session = session_ref(kernel->session);
    kernel->failed_starts = kernel->starts = 0;
    turn_away(kernel, err, err->message);
    session_unref(session);
}

static void give_up(struct kernel *kernel)
{
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE,
              "no kernel could be started; the server's log says why. Try again later");
    struct session *session = session_ref(kernel->session);
    kernel->failed_starts = kernel->starts = 0;
    if (!kernel_has_neighbour(kernel))
        kernel_drop_sandbox(kernel, NULL);
    else if (kernel->twin_of != 0 || saves_wanted(kernel))
        kernel_abandon_twin(kernel);
    turn_away(kernel, &err, "no kernel could be started in it; the server's log says why");
    session_unref(session);
}

static void start_if_needed(struct kernel *kernel)
{
    bool urgent = kernel->victim != NULL || saves_wanted(kernel);
    bool wanted = urgent || !list_empty(&kernel->queue) || !list_empty(&kernel->waiters);
    if (!wanted)
        kernel->failed_starts = kernel->starts = 0; /* Whoever comes next gets every try. */
    if (!wanted || (kernel->held && !urgent))
        return;
    if (kernel->starts == MAX_STARTS)
        log_line("session %s: one kernel after another has died", kernel->session->id);
    if (kernel->failed_starts >= MAX_FAILED_STARTS || kernel->starts == MAX_STARTS) {
        give_up(kernel);
        return;
    }
    kernel->starts++;
    pause_end(kernel->session);
    kernel_start(kernel);
}

static bool can_advance(const struct kernel *kernel)
{
    return (kernel->state == KERNEL_IDLE || kernel->state == KERNEL_ABSENT) &&
           kernel->running == NULL && !kernel->closed && !kernel->session->replacing_sandbox &&
           saves_are_settled(kernel);
}

static bool is_doomed(const struct execution *cell)
{
    return cell->after != NULL && execution_finished(cell->after) &&
           cell->after->status != STATUS_OK;
}

static void on_soon(struct timer *timer)
{
    struct kernel *kernel = CONTAINER_OF(timer, struct kernel, soon);
    struct session *session = session_ref(kernel->session);
    struct execution *next = list_first(&kernel->queue, struct execution, node);
    if (next != NULL && is_doomed(next))
        kernel_stop(kernel, next, STOP_SKIPPED);
    kernel_advance(kernel);
    session_unref(session);
}

/* Chores come first, then a victim's reply, and then cells and turns as they arrived. */
void kernel_advance(struct kernel *kernel)
{
    bool idle = kernel->state == KERNEL_IDLE;
    if (!can_advance(kernel) || (idle && recovery_step(kernel)))
        return;

    struct execution *next = list_first(&kernel->queue, struct execution, node);
    struct turn *turn = list_first(&kernel->turns, struct turn, waiter.node);
    bool is_free = !kernel->held && kernel->victim == NULL;
    if (kernel->victim != NULL && (idle || !can_recover(kernel))) {
        struct session *session = session_ref(kernel->session);
        kernel_release_victim(kernel);
        kernel_advance(kernel);
        session_unref(session);
    } else if (is_free && turn != NULL && (next == NULL || turn->ticket < next->ticket)) {
        kernel->held = true;
        kernel->starts = 0;
        list_remove(&turn->waiter.node);
        turn->waiter.done(&turn->waiter, NULL);
    } else if (is_free && (idle || list_empty(&kernel->waiters)) && next != NULL &&
               is_doomed(next)) {
        timer_start(&kernel->soon, 0, on_soon);
    } else if (is_free && idle && next != NULL &&
               (next->after == NULL || execution_finished(next->after))) {
        dequeue(kernel, next);
        kernel_dispatch(kernel, next);
    } else if (!idle) {
        start_if_needed(kernel);
    } else {
        kernel->starts = 0;
    }
}

/* What the session asks */

void kernel_wait_ready(struct kernel *kernel, struct waiter *waiter)
{
    if (kernel->state == KERNEL_IDLE) {
        waiter->done(waiter, NULL);
        return;
    }
    list_append(&kernel->waiters, &waiter->node);
    kernel_advance(kernel);
}

void kernel_enqueue(struct kernel *kernel, struct execution *execution)
{
    execution->kernel = kernel;
    if (kernel != &kernel->session->kernel)
        memcpy(execution->kernel_id, kernel->id, sizeof execution->kernel_id);
    if (kernel->language == LANGUAGE_BASH)
        execution->request.manner |= MANNER_BASH;
    history_add(kernel->session, execution);
    execution->ticket = ++kernel->last_ticket;
    list_append(&kernel->queue, &execution->node);
    kernel->queue_length++;
    kernel_advance(kernel);
}

void kernel_take_turn(struct kernel *kernel, struct turn *turn)
{
    turn->ticket = ++kernel->last_ticket;
    list_append(&kernel->turns, &turn->waiter.node);
    kernel_advance(kernel);
}

void kernel_end_turn(struct kernel *kernel)
{
    kernel->held = false;
    kernel_advance(kernel);
}

void kernel_stop(struct kernel *kernel, struct execution *execution, enum stop_reason reason)
{
    if (execution == kernel->victim)
        return;
    bool needs_telling = execution_request_stop(execution, reason);
    if (execution != kernel->running) {
        dequeue(kernel, execution);
        if (!list_empty(&kernel->queue) || !list_empty(&kernel->turns))
            timer_start(&kernel->soon, 0, on_soon); /* They may have been waiting behind it. */
        history_conclude(kernel->session, execution, (struct circumstances){ 0 });
    } else if (needs_telling) {
        kernel_send_stop(kernel);
    }
}

void kernel_cancel_queue(struct kernel *kernel, enum stop_reason reason)
{
    cancel_queue(kernel, reason, NULL);
}

void kernel_interrupt(struct kernel *kernel)
{
    struct execution *current = kernel->running != NULL && !kernel->running->request.silent
                                    ? kernel->running
                                    : kernel->victim;
    list_for_each (queued, &kernel->queue, struct execution, node)
        if (current == NULL && !queued->request.silent)
            current = queued;
    if (current != NULL)
        kernel_stop(kernel, current, STOP_INTERRUPT);
}

void kernel_stop_cells(struct kernel *kernel, enum stop_reason reason)
{
    cancel_queue(kernel, reason, NULL);
    if (kernel->running != NULL && !kernel->running->request.silent)
        kernel_stop(kernel, kernel->running, reason);
}
