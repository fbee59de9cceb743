#include "server/session/kernel.h"

#include "base/log.h"
#include "server/limits.h"
#include "server/session/pause.h"
#include "server/session/session.h"
#include "server/session/twin.h"

enum {
    MAX_FAILED_STARTS = 3,
    START_PATIENCE_MS = 120000, /* It may have to wait for a template, on a busy machine. */
};

static struct link *link_of(const struct kernel *kernel)
{
    return &kernel->session->guest->link;
}

void kernel_init(struct kernel *kernel, struct session *session)
{
    *kernel = (struct kernel){ .session = session };
    list_init(&kernel->queue);
    list_init(&kernel->turns);
    list_init(&kernel->waiters);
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

static void forget_process(struct kernel *kernel, bool left_twin)
{
    kernel->state = KERNEL_ABSENT;
    kernel->twin_of = left_twin ? kernel->stream : 0;
    timer_stop(&kernel->deadline);
    recovery_note_death(kernel->session, left_twin, kernel->running);
}

static void drop_sandbox(struct kernel *kernel, const char *fate)
{
    forget_process(kernel, false);
    commands_lose(kernel->session, fate != NULL ? fate : "it was replaced");
    guest_drop(kernel->session);
    kernel->restart_pending = false;
}

/* The one who is told may end the session. */
static void tell_and_go_on(struct kernel *kernel, struct execution *execution,
                           struct circumstances known)
{
    struct session *session = session_ref(kernel->session);
    history_conclude(session, execution, known);
    kernel_advance(kernel);
    session_unref(session);
}

static void release_victim(struct kernel *kernel)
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
    return kernel->twin_of != 0 || kernel->session->saves.exists;
}

/* Ends the running cell, and first the whole sandbox if that is lost or due for a restart. */
static void conclude(struct kernel *kernel, struct circumstances known)
{
    struct execution *execution = kernel->running;
    if (execution->failed || kernel->state != KERNEL_BUSY || !execution->ended)
        known.refusals = guest_refusals_since(kernel->session->guest, kernel->refusals_before);

    timer_stop(&kernel->deadline);
    kernel->failed_starts = 0;
    if (kernel->state == KERNEL_BUSY)
        kernel->state = KERNEL_IDLE;
    if (known.sandbox_fate != NULL || kernel->restart_pending)
        drop_sandbox(kernel, known.sandbox_fate);
    kernel->running = NULL;

    if (execution->count == 0 || !execution_died(execution) || !can_recover(kernel) ||
        kernel->closed) {
        tell_and_go_on(kernel, execution, known);
        return;
    }
    kernel->victim = execution;
    kernel->victim_known = known;
    if (known.sandbox_fate != NULL)
        kernel->victim_known.sandbox_fate = xstrdup(known.sandbox_fate);
    kernel_advance(kernel);
}

static void lose_sandbox(struct kernel *kernel, struct circumstances known)
{
    if (kernel->running != NULL) {
        conclude(kernel, known);
        return;
    }
    kernel->failed_starts += kernel->state == KERNEL_STARTING;
    drop_sandbox(kernel, known.sandbox_fate);
    kernel_advance(kernel);
}

/* Starting executions */

static void on_deadline(struct timer *timer)
{
    struct kernel *kernel = CONTAINER_OF(timer, struct kernel, deadline);
    log_line("session %s: the sandbox does not answer, and is killed", kernel->session->id);
    lose_sandbox(kernel,
                 (struct circumstances){ .sandbox_fate = "it did not answer", .overdue = true });
}

static void dispatch(struct kernel *kernel, struct execution *execution)
{
    int64_t timeout_ms = seconds_to_ms(execution->request.timeout_s);
    kernel->state = KERNEL_BUSY;
    kernel->running = execution;
    kernel->refusals_before = guest_backend->refusals(kernel->session->guest->sandbox);
    execution->stream = guest_new_stream(kernel->session->guest);
    execution->count = execution->request.silent ? 0 : ++kernel->count;
    history_started(kernel->session, execution);
    if (!execution->request.silent) {
        if (kernel->notice != NULL)
            transcript_notice(&execution->transcript, kernel->notice);
        kernel->notice = NULL;
        recovery_note_cell(kernel->session);
    }

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, kernel->stream);
    wire_put_number(&fields, (uint64_t)timeout_ms);
    wire_put_number(&fields, (uint64_t)seconds_to_ms(limits.grace_s));
    wire_put_number(&fields, (uint64_t)mb_to_bytes(kernel->session->settings.limits.memory_mb));
    wire_put_number(&fields, execution->transcript.keep_bytes);
    wire_put_number(&fields, execution->count);
    buffer_add(&fields, buffer_slice(&execution->payload));
    link_send(link_of(kernel), execution->stream, MESSAGE_EXECUTE, buffer_slice(&fields));
    guest_last_deadline(&kernel->deadline, timeout_ms, on_deadline);
}

void kernel_do_chore(struct kernel *kernel, json_t *request, void (*done)(struct execution *chore))
{
    OWNED_JSON owned = request;
    OWNED_STRING text = json_dumps(owned, JSON_COMPACT);
    const struct execution_request order = {
        .code = slice_of(text),
        .timeout_s = limits.save_timeout_s,
        .max_output_chars = KIB,
        .silent = true,
        .unasked = true,
        .done = done,
    };
    struct error unused;
    struct execution *chore = execution_new(&order, &unused);
    history_add(kernel->session, chore);
    dispatch(kernel, chore);
}

void kernel_replace(struct kernel *kernel)
{
    kernel->state = KERNEL_ENDING;
    link_send(link_of(kernel), kernel->stream, MESSAGE_END_KERNEL, slice_of(""));
    guest_last_deadline(&kernel->deadline, 0, on_deadline);
}

void kernel_guest_started(struct kernel *kernel)
{
    struct guest *guest = kernel->session->guest;
    kernel->stream = guest_new_stream(guest);
    guest_give_head_start(guest);
    if (kernel->twin_of != 0)
        link_send_number(&guest->link, kernel->stream, MESSAGE_WAKE_TWIN, kernel->twin_of);
    else
        guest_backend->spawn_kernel(guest->sandbox, kernel->stream);
}

static void give_up(struct kernel *kernel)
{
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE,
              "no kernel could be started; the server's log says why. Try again later");
    struct session *session = session_ref(kernel->session);
    kernel->failed_starts = 0;
    drop_sandbox(kernel, NULL);
    release_victim(kernel);
    cancel_queue(kernel, STOP_NONE, "no kernel could be started in it; the server's log says why");
    waiters_finish(&kernel->waiters, &err);
    kernel_advance(kernel);
    session_unref(session);
}

static void start_if_needed(struct kernel *kernel)
{
    bool wanted = !list_empty(&kernel->queue) || !list_empty(&kernel->waiters);
    if (kernel->victim == NULL && !saves_wanted(kernel->session) && (kernel->held || !wanted)) {
        kernel->failed_starts = 0; /* Whoever comes next gets every try. */
        return;
    }
    if (kernel->failed_starts >= MAX_FAILED_STARTS) {
        give_up(kernel);
        return;
    }

    kernel->state = KERNEL_STARTING;
    timer_start(&kernel->deadline, START_PATIENCE_MS, on_deadline);
    pause_end(kernel->session);
    if (kernel->session->guest != NULL)
        kernel_guest_started(kernel);
    else
        guest_start(kernel->session);
}

/* Chores come first, then a victim's reply, and then cells and turns as they arrived. */
void kernel_advance(struct kernel *kernel)
{
    bool idle = kernel->state == KERNEL_IDLE;
    if (kernel->closed || kernel->restart_pending || !(idle || kernel->state == KERNEL_ABSENT) ||
        kernel->session->saves.commit != NULL || (idle && recovery_step(kernel->session)))
        return;

    struct execution *next = list_first(&kernel->queue, struct execution, node);
    struct turn *turn = list_first(&kernel->turns, struct turn, waiter.node);
    bool is_free = !kernel->held && kernel->victim == NULL;
    if (kernel->victim != NULL && (idle || !can_recover(kernel))) {
        struct session *session = session_ref(kernel->session);
        release_victim(kernel);
        kernel_advance(kernel);
        session_unref(session);
    } else if (is_free && turn != NULL && (next == NULL || turn->ticket < next->ticket)) {
        kernel->held = true;
        list_remove(&turn->waiter.node);
        turn->waiter.done(&turn->waiter, NULL);
    } else if (is_free && idle && next != NULL) {
        dequeue(kernel, next);
        dispatch(kernel, next);
    } else if (!idle) {
        start_if_needed(kernel);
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
        history_conclude(kernel->session, execution, (struct circumstances){ 0 });
    } else if (needs_telling) {
        link_send(link_of(kernel), execution->stream, MESSAGE_STOP, slice_of(""));
        guest_last_deadline(&kernel->deadline, 0, on_deadline);
    }
}

void kernel_cancel_queue(struct kernel *kernel, enum stop_reason reason)
{
    cancel_queue(kernel, reason, NULL);
}

void kernel_interrupt(struct kernel *kernel)
{
    struct execution *current =
        kernel->running != NULL && !kernel->running->request.silent ? kernel->running : NULL;
    list_for_each (queued, &kernel->queue, struct execution, node)
        if (current == NULL && !queued->request.silent)
            current = queued;
    if (current != NULL)
        kernel_stop(kernel, current, STOP_INTERRUPT);
}

void kernel_restart(struct kernel *kernel, struct waiter *waiter)
{
    kernel->restart_pending = true;
    cancel_queue(kernel, STOP_RESTART, NULL);
    recovery_reset(kernel->session);
    release_victim(kernel);
    commands_stop(kernel->session, NULL, STOP_RESTART);
    events_publish_text(&kernel->session->events, EVENT_SESSION, "restarted");
    list_append(&kernel->waiters, &waiter->node);

    /* A running cell is stopped first, so that its reply has all of its output. */
    if (kernel->running != NULL && !kernel->running->request.silent) {
        kernel_stop(kernel, kernel->running, STOP_RESTART);
        return;
    }
    if (kernel->running != NULL)
        kernel->running->stop = STOP_RESTART;
    kernel->failed_starts = 0;
    kernel_guest_lost(kernel, "it was replaced");
}

void kernel_close(struct kernel *kernel, enum stop_reason reason, const struct error *err)
{
    kernel->closed = true;
    cancel_queue(kernel, reason, NULL);
    commands_stop(kernel->session, NULL, reason);
    waiters_finish(&kernel->waiters, err);
    waiters_finish(&kernel->turns, err);
    saves_give_up(kernel->session, err);
    if (kernel->running != NULL)
        kernel->running->stop = reason;
    kernel_guest_lost(kernel, "it was closed");
    release_victim(kernel);
}

void kernel_configure(struct kernel *kernel, json_t *env)
{
    if (kernel->state != KERNEL_IDLE && kernel->state != KERNEL_BUSY)
        return;
    OWNED_BUFFER fields = { 0 };
    settings_put_process(&fields, &kernel->session->settings, env);
    link_send(link_of(kernel), kernel->stream, MESSAGE_CONFIGURE, buffer_slice(&fields));
}

/* What the sandbox says */

void kernel_guest_lost(struct kernel *kernel, const char *fate)
{
    lose_sandbox(kernel, (struct circumstances){ .sandbox_fate = fate });
}

void kernel_reaped(struct kernel *kernel, uint32_t stream, int wait_status)
{
    if (stream != kernel->stream || kernel->state == KERNEL_ABSENT)
        return;
    if (kernel->state == KERNEL_STARTING) {
        /* Perhaps what the last kernel left behind killed it. A new sandbox has none of that. */
        log_line("session %s: a kernel ended while starting (wait status %#x)", kernel->session->id,
                 wait_status);
        kernel_guest_lost(kernel, "its kernel did not start");
        return;
    }
    link_send_number(link_of(kernel), stream, MESSAGE_KERNEL_REAPED, (unsigned)wait_status);
    guest_last_deadline(&kernel->deadline, 0, on_deadline);
}

int64_t kernel_admit(const struct kernel *kernel, uint32_t stream, unsigned type)
{
    /* The one thing that may be said of the kernel itself in each state. A twin may be gone too. */
    static const unsigned expected[KERNEL_STATE_COUNT] = {
        [KERNEL_ABSENT] = MESSAGE_TYPE_COUNT,  [KERNEL_STARTING] = MESSAGE_KERNEL_READY,
        [KERNEL_IDLE] = MESSAGE_KERNEL_GONE,   [KERNEL_BUSY] = MESSAGE_KERNEL_GONE,
        [KERNEL_ENDING] = MESSAGE_KERNEL_GONE,
    };
    if (stream == kernel->stream)
        return type == expected[kernel->state] ||
                       (type == MESSAGE_KERNEL_GONE && kernel->state == KERNEL_STARTING &&
                        kernel->twin_of != 0)
                   ? (int64_t)sizeof(uint64_t)
                   : -1;
    return kernel->running != NULL && stream == kernel->running->stream
               ? execution_admit(kernel->running, type)
               : -1;
}

static void on_ready(struct kernel *kernel)
{
    struct session *session = session_ref(kernel->session);
    bool was_twin = kernel->twin_of != 0;
    timer_stop(&kernel->deadline);
    kernel->state = KERNEL_IDLE;
    kernel->twin_of = 0;
    kernel_configure(kernel, was_twin ? NULL : session->settings.env);
    recovery_note_birth(session, was_twin);
    if (list_empty(&kernel->queue))
        kernel->failed_starts = 0;
    kernel_advance(kernel);
    waiters_finish(&kernel->waiters, NULL);
    session_unref(session);
}

static void on_gone(struct kernel *kernel, bool left_twin)
{
    struct execution *execution = kernel->running;
    left_twin &= kernel->state == KERNEL_IDLE || kernel->state == KERNEL_BUSY;
    link_retire(link_of(kernel), kernel->stream);
    if (execution != NULL && !execution->ended) {
        /* It died before the cell reached it, so the cell can run in the next one. */
        link_retire(link_of(kernel), execution->stream);
        if (execution->count > 0)
            recovery_retract_cell(kernel->session);
        execution->count = 0;
        execution->started_us = 0;
    }
    forget_process(kernel, left_twin);
    if (execution != NULL &&
        (execution->ended || execution->stop != STOP_NONE || execution->request.unasked)) {
        conclude(kernel, (struct circumstances){ 0 });
        return;
    }
    if (execution != NULL) {
        kernel->running = NULL;
        kernel->failed_starts++;
        list_append(kernel->queue.next, &execution->node); /* To the front. */
        kernel->queue_length++;
    }
    kernel_advance(kernel);
}

static void on_end(struct kernel *kernel)
{
    if (kernel->running->end_flags & END_KERNEL_DIED)
        return; /* KERNEL_GONE follows. */
    timer_stop(&kernel->deadline);
    kernel->bytes = kernel->running->kernel_bytes;
    twin_renew(kernel->session, kernel->running);
    if (!disk_settle(kernel->session, kernel->running->duration_us))
        conclude(kernel, (struct circumstances){ 0 });
}

bool kernel_take(struct kernel *kernel, enum message_type type, struct wire *fields)
{
    if (type == MESSAGE_KERNEL_READY)
        on_ready(kernel);
    else if (type == MESSAGE_KERNEL_GONE)
        on_gone(kernel, wire_number(fields) != 0);
    else if (!execution_take(kernel->running, type, fields))
        return false;
    else if (type == MESSAGE_END)
        on_end(kernel);
    return true;
}

void kernel_disk_settled(struct kernel *kernel)
{
    const struct execution *execution = kernel->running;
    if (execution != NULL && execution->ended && !(execution->end_flags & END_KERNEL_DIED))
        conclude(kernel, (struct circumstances){ 0 });
}
