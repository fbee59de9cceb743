#include "server/session/pause.h"

#include <stdio.h>

#include "base/log.h"
#include "server/session/admission.h"
#include "server/session/halt.h"
#include "server/session/standing.h"
#include "server/workspace/workspace.h"

/* Its steps are the functions below, from the last to the first. */
struct pause {
    struct session *session;
    char by[BY_BYTES];
    enum pause_reason reason;
    struct waiter *waiter;
    int64_t last_used_ms;
    bool keeps_variables, was_live;
    struct halt halt;
    struct waiter step;
    struct job job;
    bool synced;
    struct error error;
};

static void finish(struct pause *pause, const struct error *err)
{
    struct session *session = pause->session;
    session->pauses--;
    if (pause->waiter != NULL)
        pause->waiter->done(pause->waiter, err);
    else if (err != NULL && session->phase != SESSION_ENDED)
        log_line("session %s: cannot be paused: %s", session->id, err->message);
    if (pause->halt.in_force)
        session->pausing = false;
    halt_end(&pause->halt);
    if (session->pauses == 0)
        waiters_finish(&session->pause_waiters, NULL);
    if (pause->reason == PAUSE_ASKED) {
        session_release(session);
    } else {
        session_start_idle(session);
        session_unref(session);
    }
    free(pause);
}

/* If it returns false, the pause is over. */
static bool goes_on(struct pause *pause, const struct error *err)
{
    const struct session *session = pause->session;
    struct error closed;
    if (session->kernel.closed && !session_check_open(session, &closed))
        err = &closed;
    bool in_use = session->holds > 0 || session->last_used_ms != pause->last_used_ms;
    if (err == NULL && !(pause->reason == PAUSE_IDLE && in_use))
        return true;
    finish(pause, err);
    return false;
}

static void on_stored(struct waiter *step, const struct error *err)
{
    struct pause *pause = CONTAINER_OF(step, struct pause, step);
    struct session *session = pause->session;
    if (err != NULL && pause->was_live)
        pause_end(session);

    /* Only now, when nothing can fail any more. Whoever has resumed it meanwhile keeps the kernel.
     */
    bool stands = session->paused && !session->kernel.closed;
    if (stands && err == NULL && !pause->keeps_variables)
        kernels_for_each (kernel, session)
            recovery_reset(kernel);
    if (stands && pause->was_live) {
        trail_note(session, pause->by, "session.pause", NULL);
        commands_stop(session, NULL, STOP_PAUSE);
        kernel_guest_lost(session, "it was paused");
        kernels_for_each (kernel, session)
            if (pause->keeps_variables)
                recovery_note_pause(kernel);
        events_publish_text(&session->events, EVENT_SESSION, "paused");
    }
    if (err == NULL && session->paused_by_user)
        lease_end(&session->lease);
    finish(pause, err);
}

static void run_sync(struct job *job)
{
    struct pause *pause = CONTAINER_OF(job, struct pause, job);
    pause->synced = workspace_sync(pause->session->id, &pause->error);
}

static void on_synced(struct job *job)
{
    struct pause *pause = CONTAINER_OF(job, struct pause, job);
    if (!goes_on(pause, pause->synced ? NULL : &pause->error))
        return;
    pause->was_live = !pause->session->paused;
    pause->session->paused = true;
    pause->session->paused_by_user |= pause->reason == PAUSE_ASKED;
    pause->step.done = on_stored;
    standing_store(pause->session, true, &pause->step);
}

static void on_saved(struct waiter *step, const struct error *err)
{
    struct pause *pause = CONTAINER_OF(step, struct pause, step);
    if (goes_on(pause, err))
        work_submit(LANE_SAVE, &pause->job, run_sync, on_synced);
}

static void on_halted(struct waiter *step, const struct error *err)
{
    struct pause *pause = CONTAINER_OF(step, struct pause, step);
    struct session *session = pause->session;
    if (err == NULL && !session->paused && pause->reason != PAUSE_SHUTDOWN &&
        !admission_check_pause(&pause->error))
        err = &pause->error;
    session->pausing |= err == NULL;
    pause->step.done = on_saved;
    if (!pause->keeps_variables)
        on_saved(step, err);
    else if (goes_on(pause, err))
        halt_save(&pause->halt, step);
}

static void begin(struct session *session, const char *by, enum pause_reason reason,
                  bool keeps_variables, struct waiter *waiter)
{
    struct pause *pause = xcalloc(1, sizeof *pause);
    *pause = (struct pause){
        .session = reason == PAUSE_ASKED ? session_hold(session) : session_ref(session),
        .reason = reason,
        .waiter = waiter,
        .keeps_variables = keeps_variables,
        .last_used_ms = session->last_used_ms,
        .step.done = on_halted,
    };
    snprintf(pause->by, sizeof pause->by, "%s", by);
    session->pauses++;
    halt_begin(&pause->halt, session, &pause->step);
}

void pause_begin(struct session *session, const char *by, enum pause_reason reason,
                 struct waiter *waiter)
{
    begin(session, by, reason, true, waiter);
}

void pause_now(struct session *session, const char *by, bool keeps_variables, struct waiter *waiter)
{
    kernels_for_each (kernel, session)
        kernel_stop_cells(kernel, STOP_PAUSE);
    begin(session, by, PAUSE_ASKED, keeps_variables, waiter);
}

void pause_wait(struct session *session, struct waiter *waiter)
{
    if (session->pauses > 0)
        list_append(&session->pause_waiters, &waiter->node);
    else
        waiter->done(waiter, NULL);
}

void pause_end(struct session *session)
{
    if (!session->paused)
        return;
    session->paused = session->paused_by_user = false;
    standing_store(session, false, NULL);
    if (session->guest != NULL)
        return;
    trail_note(session, BY_SERVER, "session.resume", NULL);
    events_publish_text(&session->events, EVENT_SESSION, "resumed");
}
