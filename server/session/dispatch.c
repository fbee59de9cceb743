/* Starting and stopping executions, whichever kind they are. */
#include <stdio.h>

#include "server/session/admission.h"
#include "server/session/packages.h"
#include "server/session/pause.h"

struct execution *session_execute(struct session *session, const struct execution_request *request,
                                  struct error *err)
{
    struct kernel *kernel = request->kernel != NULL ? request->kernel : &session->kernel;
    const struct execution *after = request->after;
    if (after != NULL && after->kernel != NULL && !execution_finished(after) &&
        (after->kernel != kernel || after->request.kind != EXECUTION_CELL)) {
        error_set(err, ERROR_INVALID_REQUEST, "`after` must be a cell of the same kernel");
        return NULL;
    }
    if (!admission_check_execution(kernel, request->kind, err))
        return NULL;
    struct execution *execution = execution_new(request, err);
    if (execution == NULL)
        return NULL;
    pause_end(session);
    if (request->kind == EXECUTION_COMMAND)
        commands_start(session, execution);
    else if (request->kind == EXECUTION_PACKAGES)
        packages_start(session, execution);
    else
        kernel_enqueue(kernel, execution);
    return execution;
}

/* Stands for a stored execution, and ends as that did once it has been read. */
struct prerequisite {
    struct history_query query;
    struct execution *stand_in;
};

static void on_prerequisite_read(struct history_query *query, const struct error *err)
{
    struct prerequisite *prerequisite = CONTAINER_OF(query, struct prerequisite, query);
    prerequisite->stand_in->status = query->count > 0 ? query->found[0]->status : STATUS_ERROR;
    history_query_clear(query);
    kernels_advance(query->session);
    session_unref(query->session);
    execution_unref(prerequisite->stand_in);
    free(prerequisite);
}

struct execution *session_prerequisite(struct session *session, const char *id)
{
    struct execution *recent = history_recent(session, id);
    if (recent != NULL)
        return execution_ref(recent);

    struct prerequisite *prerequisite = xcalloc(1, sizeof *prerequisite);
    struct execution *stand_in = prerequisite->stand_in = execution_blank();
    snprintf(stand_in->id, sizeof stand_in->id, "%s", strlen(id) == EXECUTION_ID_DIGITS ? id : "");
    prerequisite->query =
        (struct history_query){ .id = stand_in->id, .most = 1, .done = on_prerequisite_read };
    history_read(session_ref(session), &prerequisite->query);
    return execution_ref(stand_in);
}

void session_stop(struct execution *execution, enum stop_reason reason)
{
    if (execution_finished(execution))
        return;
    if (execution->request.kind != EXECUTION_CELL)
        commands_stop(execution->session, execution, reason);
    else
        kernel_stop(execution->kernel, execution, reason);
}

void session_abandon(struct execution *execution)
{
    if (!execution_finished(execution))
        execution->abandoned = true;
    session_stop(execution, STOP_INTERRUPT);
}

bool session_is_running(const struct session *session)
{
    kernels_for_each (kernel, session)
        if (kernel->running != NULL)
            return true;
    return !list_empty(&session->commands);
}

bool session_is_busy(const struct session *session)
{
    kernels_for_each (kernel, session)
        if (kernel_is_busy(kernel))
            return true;
    return !list_empty(&session->commands) || !list_empty(&session->installs);
}

void session_restart(struct session *session, const char *by, struct waiter *waiter)
{
    struct error err;
    if (!admission_check_resume(session, &err)) {
        waiter->done(waiter, &err);
        return;
    }
    pause_end(session_hold(session));
    trail_note(session, by, "session.restart", NULL);
    kernels_restart_all(session, waiter);
    session_release(session);
}

bool session_resume(struct session *session, struct error *err)
{
    if (!session_check_open(session, err) || !admission_check_resume(session, err))
        return false;
    pause_end(session_hold(session));
    session_release(session);
    return true;
}
