#include "server/session/kernel_process.h"

#include "base/log.h"
#include "server/limits/limits.h"
#include "server/session/cold.h"
#include "server/session/session.h"
#include "server/session/twin.h"

enum { START_PATIENCE_MS = 120000 }; /* It may have to wait for a template, on a busy machine. */
enum { COLD_START_MS = 90000 };

static struct link *link_of(const struct kernel *kernel)
{
    return &kernel->session->guest->link;
}

/* Ending */

static void forget_process(struct kernel *kernel, bool left_twin)
{
    kernel->state = KERNEL_ABSENT;
    kernel->twin_of = left_twin ? kernel->stream : 0;
    kernel->twinned &= left_twin;
    twin_forget(kernel);
    timer_stop(&kernel->deadline);
    if (kernel->running != NULL)
        kernel->running->stream = 0;
    recovery_note_death(kernel, left_twin, kernel->running);
}

bool kernel_has_neighbour(const struct kernel *kernel)
{
    kernels_for_each (other, kernel->session)
        if (other != kernel && (other->state != KERNEL_ABSENT || other->twin_of != 0))
            return true;
    return false;
}

void kernel_abandon_twin(struct kernel *kernel)
{
    if (kernel->twin_of != 0) {
        link_send(link_of(kernel), kernel->twin_of, MESSAGE_END_KERNEL, slice_of(""));
        link_retire(link_of(kernel), kernel->twin_of);
    }
    forget_process(kernel, false);
}

static void lose_neighbour(struct kernel *kernel, const char *fate)
{
    struct circumstances known = { .sandbox_fate = fate };
    kernel->failed_starts += kernel->state == KERNEL_STARTING;
    forget_process(kernel, false);
    struct execution *execution = kernel->running;
    if (execution == NULL)
        return;
    known.refusals = guest_refusals_since(kernel->session->guest, kernel->refusals_before);
    kernel->running = NULL;
    kernel_answer(kernel, execution, known);
}

void kernel_drop_sandbox(struct kernel *kernel, const char *fate)
{
    struct session *session = kernel->session;
    fate = fate != NULL ? fate : "it was replaced";
    session->replacing_sandbox = true; /* Those who hear of the loss must start nothing in it. */
    forget_process(kernel, false);
    kernels_for_each (other, session)
        if (other != kernel)
            lose_neighbour(other, fate);
    commands_lose(session, fate);
    guest_drop(session);
    session->replacing_sandbox = false;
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
    if (known.sandbox_fate != NULL || kernel->session->replacing_sandbox)
        kernel_drop_sandbox(kernel, known.sandbox_fate);
    kernel->running = NULL;
    kernel_answer(kernel, execution, known);
}

static void lose_sandbox(struct kernel *kernel, struct circumstances known)
{
    if (kernel->running != NULL) {
        conclude(kernel, known);
        return;
    }
    struct session *session = session_ref(kernel->session);
    kernel->failed_starts += kernel->state == KERNEL_STARTING;
    kernel_drop_sandbox(kernel, known.sandbox_fate);
    kernels_advance(session);
    session_unref(session);
}

static void on_deadline(struct timer *timer)
{
    struct kernel *kernel = CONTAINER_OF(timer, struct kernel, deadline);
    log_line("session %s: the sandbox does not answer, and is killed", kernel->session->id);
    lose_sandbox(kernel,
                 (struct circumstances){ .sandbox_fate = "it did not answer", .overdue = true });
}

void kernel_replace(struct kernel *kernel)
{
    kernel->state = KERNEL_ENDING;
    link_send(link_of(kernel), kernel->stream, MESSAGE_END_KERNEL, slice_of(""));
    guest_last_deadline(&kernel->deadline, 0, on_deadline);
}

void kernel_discard_process(struct kernel *kernel)
{
    if (kernel->state == KERNEL_IDLE)
        kernel_replace(kernel);
    else
        kernel_abandon_twin(kernel);
}

/* Starting */

static void spawn(struct kernel *kernel)
{
    struct guest *guest = kernel->session->guest;
    kernel->stream = guest_new_stream(guest);
    guest_give_head_start(guest);
    kernel->cold = kernel->twin_of == 0 && cold_start_if_needed(kernel, COLD_START_MS);
    if (kernel->twin_of != 0)
        link_send_number(&guest->link, kernel->stream, MESSAGE_WAKE_TWIN, kernel->twin_of);
    else if (!kernel->cold)
        guest->backend->spawn_kernel(guest->sandbox, kernel->stream);
}

void kernel_start(struct kernel *kernel)
{
    kernel->state = KERNEL_STARTING;
    kernel->stream = 0;
    kernel->reaped = false;
    timer_start(&kernel->deadline, START_PATIENCE_MS, on_deadline);
    if (guest_running(kernel->session) != NULL)
        spawn(kernel);
    else if (kernel->session->guest == NULL)
        guest_start(kernel->session);
}

void kernel_guest_started(struct session *session)
{
    kernels_for_each (kernel, session)
        if (kernel->state == KERNEL_STARTING)
            spawn(kernel);
}

static void configure(struct kernel *kernel, json_t *env, const char *folder)
{
    OWNED_BUFFER fields = { 0 };
    settings_put_process(&fields, &kernel->session->settings, env);
    wire_put_bytes(&fields, slice_of(folder != NULL ? folder : ""));
    link_send(link_of(kernel), kernel->stream, MESSAGE_CONFIGURE, buffer_slice(&fields));
}

void kernel_configure(struct kernel *kernel, json_t *env)
{
    if (kernel->state == KERNEL_IDLE || kernel->state == KERNEL_BUSY)
        configure(kernel, env, NULL);
}

/* Executions */

void kernel_dispatch(struct kernel *kernel, struct execution *execution)
{
    int64_t timeout_ms = seconds_to_ms(execution->request.timeout_s);
    twin_settle(kernel);
    kernel->state = KERNEL_BUSY;
    kernel->running = execution;
    kernel->refusals_before = guest_refusals(kernel->session->guest);
    execution->stream = guest_new_stream(kernel->session->guest);
    execution->count = execution->request.silent ? 0 : ++kernel->count;
    history_started(kernel->session, execution);
    if (!execution->request.silent) {
        if (kernel->notice != NULL)
            transcript_notice(&execution->transcript, kernel->notice);
        kernel->notice = NULL;
        recovery_note_cell(kernel);
    }

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, kernel->stream);
    wire_put_number(&fields, (uint64_t)timeout_ms);
    wire_put_number(&fields, (uint64_t)seconds_to_ms(limits.grace_s));
    wire_put_number(&fields, (uint64_t)mb_to_bytes(kernel->session->settings.limits.memory_mb));
    wire_put_number(&fields, execution->transcript.keep_bytes);
    wire_put_number(&fields, execution->count);
    wire_put_number(&fields, execution->request.manner);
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
    chore->kernel = kernel;
    history_add(kernel->session, chore);
    kernel_dispatch(kernel, chore);
}

void kernel_send_stop(struct kernel *kernel)
{
    if (!execution_is_live(kernel->running))
        return;
    link_send(link_of(kernel), kernel->running->stream, MESSAGE_STOP, slice_of(""));
    guest_last_deadline(&kernel->deadline, 0, on_deadline);
}

/* What the sandbox says */

void kernel_guest_lost(struct session *session, const char *fate)
{
    lose_sandbox(&session->kernel, (struct circumstances){ .sandbox_fate = fate });
}

struct kernel *kernel_on_stream(const struct session *session, uint32_t stream)
{
    kernels_for_each (kernel, session)
        if (stream != STREAM_SANDBOX && kernel->state != KERNEL_ABSENT &&
            (kernel->stream == stream ||
             (kernel->running != NULL && kernel->running->stream == stream)))
            return kernel;
    return NULL;
}

void kernel_reaped(struct kernel *kernel, int wait_status)
{
    if (kernel->state == KERNEL_STARTING)
        log_line("session %s: a kernel ended while starting (wait status %#x)", kernel->session->id,
                 wait_status);

    /* Perhaps what the last kernel left behind killed it. A new sandbox has none of that. */
    if (kernel->state == KERNEL_STARTING && !kernel_has_neighbour(kernel)) {
        kernel_guest_lost(kernel->session, "its kernel did not start");
        return;
    }
    kernel->failed_starts += kernel->state == KERNEL_STARTING;
    kernel->reaped = true;
    link_send_number(link_of(kernel), kernel->stream, MESSAGE_KERNEL_REAPED, (unsigned)wait_status);
    guest_last_deadline(&kernel->deadline, 0, on_deadline);
}

int64_t kernel_admit(const struct kernel *kernel, uint32_t stream, unsigned type)
{
    if (stream != kernel->stream)
        return execution_admit(kernel->running, type);

    bool starting = kernel->state == KERNEL_STARTING;
    if (type == MESSAGE_KERNEL_FAILED)
        return starting && kernel->cold ? (int64_t)(3 * sizeof(uint64_t)) + LAST_WORDS_MAX_BYTES
                                        : -1;

    /* One that is starting can be gone only if it is a twin, or if its parent has said so. */
    bool allowed =
        type == MESSAGE_KERNEL_READY
            ? starting
            : type == MESSAGE_KERNEL_GONE && (!starting || kernel->twin_of != 0 || kernel->reaped);
    return allowed ? (int64_t)sizeof(uint64_t) : -1;
}

static void on_ready(struct kernel *kernel)
{
    struct session *session = session_ref(kernel->session);
    bool was_twin = kernel->twin_of != 0;
    timer_stop(&kernel->deadline);
    kernel->state = KERNEL_IDLE;
    kernel->twin_of = 0;
    configure(kernel, was_twin ? NULL : session->settings.env, was_twin ? NULL : kernel->cwd);
    recovery_note_birth(kernel, was_twin);
    if (list_empty(&kernel->queue))
        kernel->failed_starts = 0;
    kernel_advance(kernel);
    waiters_finish(&kernel->waiters, NULL);
    session_unref(session);
}

static bool on_failed(struct kernel *kernel, struct wire *fields)
{
    struct error err;
    if (!cold_explain_failure(kernel, fields, &err))
        return false;
    link_retire(link_of(kernel), kernel->stream);
    forget_process(kernel, false);
    kernel_refuse_waiting(kernel, &err);
    return true;
}

static void tell_of_undone_cell(struct kernel *kernel)
{
    static const char notice[] = "the kernel died just after the previous cell had ended, so that "
                                 "cell's changes to the variables were rolled back too";
    struct execution *cell = kernel->running;
    if (cell != NULL && cell->count > 0 && !cell->abandoned)
        transcript_notice(&cell->transcript, notice);
    else
        kernel->notice = notice;
}

static void on_gone(struct kernel *kernel, uint64_t left)
{
    struct execution *execution = kernel->running;
    bool left_twin = left != LEFT_NOTHING && kernel->recovery.used &&
                     (kernel->state == KERNEL_IDLE || kernel->state == KERNEL_BUSY);
    link_retire(link_of(kernel), kernel->stream);
    if (execution != NULL && !execution->ended) {
        /* It died before the cell reached it, so the cell can run in the next one. */
        link_retire(link_of(kernel), execution->stream);
        if (execution->count > 0)
            recovery_retract_cell(kernel);
        execution->count = 0;
        execution->started_us = 0;
        execution->flow = execution->request.manner & MANNER_WHOLE ? FLOW_WHOLE : FLOW_CLIPPED;
    }
    if (left_twin && left == LEFT_FORMER_TWIN)
        tell_of_undone_cell(kernel);
    forget_process(kernel, left_twin);
    if (execution != NULL &&
        (execution->ended || execution->stop != STOP_NONE || execution->request.unasked)) {
        conclude(kernel, (struct circumstances){ 0 });
        return;
    }
    if (execution != NULL) {
        kernel->running = NULL;
        kernel->failed_starts++;
        kernel_requeue(kernel, execution);
    }
    kernel_advance(kernel);
}

static void on_end(struct kernel *kernel)
{
    if (kernel->running->end_flags & END_KERNEL_DIED)
        return; /* KERNEL_GONE follows. */
    timer_stop(&kernel->deadline);
    kernel->bytes = kernel->running->kernel_bytes;
    twin_renew(kernel, kernel->running);
    if (disk_settle(kernel->session, kernel->running->duration_us))
        twin_settle(kernel); /* The reply has to wait, and the variables should not. */
    else
        conclude(kernel, (struct circumstances){ 0 });
}

bool kernel_take(struct kernel *kernel, enum message_type type, struct wire *fields)
{
    if (type == MESSAGE_KERNEL_FAILED)
        return on_failed(kernel, fields);
    bool of_kernel = type == MESSAGE_KERNEL_READY || type == MESSAGE_KERNEL_GONE;
    uint64_t left = type == MESSAGE_KERNEL_GONE ? wire_number(fields) : LEFT_NOTHING;
    if (of_kernel ? !wire_finished(fields) : !history_take(kernel->running, type, fields))
        return false;
    if (type == MESSAGE_KERNEL_READY)
        on_ready(kernel);
    else if (type == MESSAGE_KERNEL_GONE)
        on_gone(kernel, left);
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
