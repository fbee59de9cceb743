/* Starting and stopping executions, whichever kind they are. */
#include "server/session/admission.h"
#include "server/session/pause.h"

struct execution *session_execute(struct session *session, const struct execution_request *request,
                                  struct error *err)
{
    if (!admission_check_execution(session, request->kind, err))
        return NULL;
    struct execution *execution = execution_new(request, err);
    if (execution == NULL)
        return NULL;
    pause_end(session);
    if (request->kind == EXECUTION_COMMAND)
        commands_start(session, execution);
    else
        kernel_enqueue(&session->kernel, execution);
    return execution;
}

void session_stop(struct execution *execution, enum stop_reason reason)
{
    if (execution_finished(execution))
        return;
    if (execution->request.kind == EXECUTION_COMMAND)
        commands_stop(execution->session, execution, reason);
    else
        kernel_stop(&execution->session->kernel, execution, reason);
}

void session_abandon(struct execution *execution)
{
    if (!execution_finished(execution))
        execution->abandoned = true;
    session_stop(execution, STOP_INTERRUPT);
}

bool session_is_running(const struct session *session)
{
    return session->kernel.running != NULL || !list_empty(&session->commands);
}

bool session_is_busy(const struct session *session)
{
    const struct kernel *kernel = &session->kernel;
    return (kernel->running != NULL && !kernel->running->request.unasked) ||
           kernel->victim != NULL || kernel->queue_length > 0 || !list_empty(&session->commands);
}

void session_restart(struct session *session, struct waiter *waiter)
{
    struct error err;
    if (!admission_check_resume(session, &err)) {
        waiter->done(waiter, &err);
        return;
    }
    pause_end(session_hold(session));
    kernel_restart(&session->kernel, waiter);
    session_release(session);
}
