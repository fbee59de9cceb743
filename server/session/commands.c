#include "server/session/commands.h"

#include <sys/wait.h>

#include "server/limits/limits.h"
#include "server/session/packages.h"
#include "server/session/session.h"

struct command {
    struct list node;
    struct execution *execution;
    struct waiter waiter; /* For a sandbox, and at the end for a count of the disk. */
    struct timer deadline;
    struct sandbox_refusals refusals_before;
};

size_t commands_count(const struct session *session)
{
    size_t count = 0;
    list_for_each (command, &session->commands, struct command, node)
        count++;
    return count;
}

/* Itself, or the program that its shell waited for. */
static bool was_killed(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                    : WEXITSTATUS(wait_status) == 128 + SIGKILL;
}

static void conclude(struct command *command, const char *fate)
{
    struct execution *execution = command->execution;
    struct session *session = execution->session;
    struct circumstances known = { .sandbox_fate = fate };
    if (execution->started_us != 0 && (!execution->ended || execution->wait_status != 0))
        known.refusals = guest_refusals_since(session->guest, command->refusals_before);

    /* The count is the whole sandbox's. This one's kill is not the running cell's, nor the reverse.
     */
    if (execution->ended && !was_killed(execution->wait_status))
        known.refusals.memory_kills = 0;
    if (execution->ended && known.refusals.memory_kills > 0)
        kernels_for_each (kernel, session)
            kernel->refusals_before.memory_kills++;
    timer_stop(&command->deadline);
    list_remove(&command->waiter.node);
    list_remove(&command->node);
    free(command);
    history_conclude(session, execution, known);
}

static void on_deadline(struct timer *timer)
{
    struct execution *execution = CONTAINER_OF(timer, struct command, deadline)->execution;
    if (execution->stop == STOP_NONE)
        execution->end_flags |= END_TIMED_OUT;
    kernel_guest_lost(execution->session, "it did not answer");
}

static void dispatch(struct command *command)
{
    struct execution *execution = command->execution;
    struct session *session = execution->session;
    struct guest *guest = session->guest;
    int64_t timeout_ms = seconds_to_ms(execution->request.timeout_s);
    execution->stream = guest_new_stream(guest);
    command->refusals_before = guest_refusals(guest);
    session->disk.lenient_until_us = 0;
    history_started(session, execution);

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, (uint64_t)timeout_ms);
    wire_put_number(&fields, (uint64_t)seconds_to_ms(limits.grace_s));
    wire_put_number(&fields, execution->transcript.keep_bytes);
    wire_put_number(&fields, execution->request.manner);
    wire_put_number(&fields, execution->request.terminal.columns);
    wire_put_number(&fields, execution->request.terminal.rows);
    settings_put_process(&fields, &session->settings, session->settings.env);
    buffer_add(&fields, buffer_slice(&execution->payload));
    link_send(&guest->link, execution->stream, MESSAGE_COMMAND, buffer_slice(&fields));
    guest_last_deadline(&command->deadline, timeout_ms, on_deadline);
}

static void on_sandbox(struct waiter *waiter, const struct error *err)
{
    struct command *command = CONTAINER_OF(waiter, struct command, waiter);
    const struct session *session = command->execution->session;
    if (guest_running(session) != NULL && !session->kernel.closed && !session->replacing_sandbox)
        dispatch(command);
    else
        conclude(command, "it could not be started; the server's log says why");
}

void commands_start(struct session *session, struct execution *execution)
{
    struct command *command = xcalloc(1, sizeof *command);
    command->execution = execution;
    execution->kernel = &session->kernel;
    command->waiter.done = on_sandbox;
    list_init(&command->waiter.node);
    list_append(&session->commands, &command->node);
    history_add(session, execution);
    if (guest_running(session) != NULL && session->kernel.state != KERNEL_STARTING &&
        !session->replacing_sandbox)
        dispatch(command);
    else
        kernel_wait_ready(&session->kernel, &command->waiter);
}

void commands_stop(struct session *session, const struct execution *execution,
                   enum stop_reason reason)
{
    packages_stop(session, execution, reason);
    list_for_each (command, &session->commands, struct command, node) {
        if (execution != NULL && execution != command->execution)
            continue;
        bool needs_telling = execution_request_stop(command->execution, reason);
        if (command->execution->started_us == 0) {
            conclude(command, NULL);
        } else if (needs_telling) {
            link_send(&session->guest->link, command->execution->stream, MESSAGE_STOP,
                      slice_of(""));
            guest_last_deadline(&command->deadline, 0, on_deadline);
        }
    }
}

void commands_lose(struct session *session, const char *fate)
{
    list_for_each (command, &session->commands, struct command, node)
        if (command->execution->started_us != 0)
            conclude(command, fate);
}

struct execution *commands_find(const struct session *session, uint32_t stream)
{
    list_for_each (command, &session->commands, struct command, node)
        if (command->execution->started_us != 0 && command->execution->stream == stream)
            return command->execution;
    return NULL;
}

static void on_counted(struct waiter *waiter, const struct error *err)
{
    conclude(CONTAINER_OF(waiter, struct command, waiter), NULL);
}

void commands_ended(struct session *session, const struct execution *execution)
{
    list_for_each (command, &session->commands, struct command, node) {
        if (command->execution != execution)
            continue;
        timer_stop(&command->deadline);
        command->waiter.done = on_counted;
        if (disk_should_count(session, execution->duration_us))
            disk_count(session, &command->waiter);
        else
            conclude(command, NULL);
        return;
    }
}
