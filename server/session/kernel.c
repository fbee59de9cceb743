#include "server/session/kernel.h"

#include "base/log.h"
#include "server/limits.h"
#include "server/session/session.h"

enum {
    MAX_FAILED_STARTS = 3,
    START_PATIENCE_MS = 120000, /* It may have to wait for a template, on a busy machine. */
};

static void advance(struct kernel *kernel);

static struct link *link_of(const struct kernel *kernel)
{
    return &kernel->session->guest->link;
}

void kernel_init(struct kernel *kernel, struct session *session)
{
    *kernel = (struct kernel){ .session = session };
    list_init(&kernel->queue);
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

static void forget_process(struct kernel *kernel)
{
    kernel->variables_lost |= kernel->count > 0;
    kernel->state = KERNEL_ABSENT;
    kernel->count = 0;
    timer_stop(&kernel->deadline);
}

static void drop_sandbox(struct kernel *kernel, const char *fate)
{
    forget_process(kernel);
    commands_lose(kernel->session, fate != NULL ? fate : "it was replaced");
    guest_drop(kernel->session);
    kernel->restart_pending = false;
}

/* Ends the running cell, and first the whole sandbox if that is lost or due for a restart. */
static void conclude(struct kernel *kernel, struct circumstances known)
{
    struct execution *execution = kernel->running;
    if (execution->failed || kernel->state != KERNEL_BUSY || !execution->ended)
        known.refusals = guest_refusals_since(kernel->session->guest, kernel->refusals_before);

    timer_stop(&kernel->deadline);
    kernel->running = NULL;
    kernel->failed_starts = 0;
    if (kernel->state == KERNEL_BUSY)
        kernel->state = KERNEL_IDLE;
    if (known.sandbox_fate != NULL || kernel->restart_pending)
        drop_sandbox(kernel, known.sandbox_fate);

    /* The one who is told may end the session. */
    struct session *session = session_ref(kernel->session);
    history_conclude(kernel->session, execution, known);
    advance(kernel);
    session_unref(session);
}

static void lose_sandbox(struct kernel *kernel, struct circumstances known)
{
    if (kernel->running != NULL) {
        conclude(kernel, known);
        return;
    }
    kernel->failed_starts += kernel->state == KERNEL_STARTING;
    drop_sandbox(kernel, known.sandbox_fate);
    advance(kernel);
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
    dequeue(kernel, execution);
    kernel->state = KERNEL_BUSY;
    kernel->running = execution;
    kernel->refusals_before = guest_backend->refusals(kernel->session->guest->sandbox);
    execution->stream = guest_new_stream(kernel->session->guest);
    execution->count = execution->request.silent ? 0 : ++kernel->count;
    history_started(kernel->session, execution);
    if (kernel->notice != NULL && !execution->request.silent) {
        transcript_notice(&execution->transcript, kernel->notice);
        kernel->notice = NULL;
    }

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, kernel->stream);
    wire_put_number(&fields, (uint64_t)timeout_ms);
    wire_put_number(&fields, (uint64_t)seconds_to_ms(limits.grace_s));
    wire_put_number(&fields, execution->transcript.keep_bytes);
    wire_put_number(&fields, execution->count);
    buffer_add(&fields, buffer_slice(&execution->payload));
    link_send(link_of(kernel), execution->stream, MESSAGE_EXECUTE, buffer_slice(&fields));
    guest_last_deadline(&kernel->deadline, timeout_ms, on_deadline);
}

void kernel_guest_started(struct kernel *kernel)
{
    struct guest *guest = kernel->session->guest;
    kernel->stream = guest_new_stream(guest);
    guest_give_head_start(guest);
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
    cancel_queue(kernel, STOP_NONE, "no kernel could be started in it; the server's log says why");
    waiters_finish(&kernel->waiters, &err);
    session_unref(session);
}

/* Does whatever is due. Called after every change. */
static void advance(struct kernel *kernel)
{
    struct execution *next = list_first(&kernel->queue, struct execution, node);
    if (kernel->state == KERNEL_IDLE && next != NULL)
        dispatch(kernel, next);
    if (kernel->state != KERNEL_ABSENT)
        return;
    if (next == NULL && list_empty(&kernel->waiters)) {
        kernel->failed_starts = 0; /* Whoever comes next gets every try. */
        return;
    }
    if (kernel->failed_starts >= MAX_FAILED_STARTS) {
        give_up(kernel);
        return;
    }

    kernel->state = KERNEL_STARTING;
    timer_start(&kernel->deadline, START_PATIENCE_MS, on_deadline);
    if (kernel->session->guest != NULL)
        kernel_guest_started(kernel);
    else
        guest_start(kernel->session);
}

/* What the session asks */

void kernel_wait_ready(struct kernel *kernel, struct waiter *waiter)
{
    if (kernel->state == KERNEL_IDLE) {
        waiter->done(waiter, NULL);
        return;
    }
    list_append(&kernel->waiters, &waiter->node);
    advance(kernel);
}

void kernel_enqueue(struct kernel *kernel, struct execution *execution)
{
    history_add(kernel->session, execution);
    list_append(&kernel->queue, &execution->node);
    kernel->queue_length++;
    advance(kernel);
}

void kernel_stop(struct kernel *kernel, struct execution *execution, enum stop_reason reason)
{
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
    kernel->variables_lost = true;
    cancel_queue(kernel, STOP_RESTART, NULL);
    commands_stop(kernel->session, NULL, STOP_RESTART);
    events_publish_text(&kernel->session->events, EVENT_SESSION, "restarted");
    list_append(&kernel->waiters, &waiter->node);
    kernel->restart_pending = true;

    /* A running cell is stopped first, so that its reply has all of its output. */
    if (kernel->running != NULL) {
        kernel_stop(kernel, kernel->running, STOP_RESTART);
        return;
    }
    drop_sandbox(kernel, NULL);
    advance(kernel);
}

void kernel_close(struct kernel *kernel, enum stop_reason reason, const struct error *err)
{
    /* In this order, nothing is left that would start another kernel. */
    kernel->variables_lost = true;
    cancel_queue(kernel, reason, NULL);
    commands_stop(kernel->session, NULL, reason);
    waiters_finish(&kernel->waiters, err);
    if (kernel->running != NULL)
        kernel->running->stop = reason;
    lose_sandbox(kernel, (struct circumstances){ .sandbox_fate = "it was closed" });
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
    /* The one thing that may be said of the kernel itself in each state. */
    static const unsigned expected[KERNEL_STATE_COUNT] = {
        [KERNEL_ABSENT] = MESSAGE_TYPE_COUNT,
        [KERNEL_STARTING] = MESSAGE_KERNEL_READY,
        [KERNEL_IDLE] = MESSAGE_KERNEL_GONE,
        [KERNEL_BUSY] = MESSAGE_KERNEL_GONE,
    };
    if (stream == kernel->stream)
        return type == expected[kernel->state] ? 0 : -1;
    return kernel->running != NULL && stream == kernel->running->stream
               ? execution_admit(kernel->running, type)
               : -1;
}

static void on_ready(struct kernel *kernel)
{
    timer_stop(&kernel->deadline);
    kernel->state = KERNEL_IDLE;
    kernel_configure(kernel, kernel->session->settings.env);
    if (list_empty(&kernel->queue))
        kernel->failed_starts = 0;
    advance(kernel);
    waiters_finish(&kernel->waiters, NULL);
}

static void on_gone(struct kernel *kernel)
{
    struct execution *execution = kernel->running;
    link_retire(link_of(kernel), kernel->stream);
    if (execution != NULL && !execution->ended) {
        /* It died before the cell reached it, so the cell can run in the next one. */
        link_retire(link_of(kernel), execution->stream);
        kernel->count -= execution->count > 0;
        execution->count = 0;
        execution->started_us = 0;
    }
    forget_process(kernel);
    if (execution != NULL && (execution->ended || execution->stop != STOP_NONE)) {
        conclude(kernel, (struct circumstances){ 0 });
        return;
    }
    if (execution != NULL) {
        kernel->running = NULL;
        kernel->failed_starts++;
        list_append(kernel->queue.next, &execution->node); /* To the front. */
        kernel->queue_length++;
    }
    advance(kernel);
}

static void on_end(struct kernel *kernel)
{
    if (kernel->running->end_flags & END_KERNEL_DIED)
        return; /* KERNEL_GONE follows. */
    timer_stop(&kernel->deadline);
    if (!disk_settle(kernel->session, kernel->running->duration_us))
        conclude(kernel, (struct circumstances){ 0 });
}

bool kernel_take(struct kernel *kernel, enum message_type type, struct wire *fields)
{
    if (type == MESSAGE_KERNEL_READY)
        on_ready(kernel);
    else if (type == MESSAGE_KERNEL_GONE)
        on_gone(kernel);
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
