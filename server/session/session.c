#include "server/session/session.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hex.h"
#include "server/session/directory.h"
#include "server/session/standing.h"
#include "server/store/records.h"
#include "server/workspace/workspace.h"

static const char *own_node = "0000";
static bool stopped;

void sessions_set_node(const char *node)
{
    own_node = node;
}

const char *sessions_node(void)
{
    return own_node;
}

/* Lifetime of the structure */

struct session *session_new(const char *id)
{
    struct session *session = xcalloc(1, sizeof *session);
    if (id != NULL)
        snprintf(session->id, sizeof session->id, "%s", id);
    else
        random_hex(stpcpy(session->id, own_node), SESSION_ID_DIGITS - SESSION_NODE_DIGITS);
    session->references = 1;
    session->settings = settings_default();
    list_init(&session->node);
    list_init(&session->part.node);
    list_init(&session->leftovers.node);
    list_init(&session->waiters);
    list_init(&session->pause_waiters);
    session->lease.notes = json_object();
    list_init(&session->kernels);
    kernel_init(&session->kernel, session);
    memcpy(session->kernel.id, KERNEL_MAIN, sizeof KERNEL_MAIN);
    list_init(&session->commands);
    list_init(&session->installs);
    list_init(&session->vacancy_waiters);
    list_init(&session->recent);
    disk_init(&session->disk);
    events_init(&session->events);
    return session;
}

struct session *session_ref(struct session *session)
{
    session->references++;
    tally_touch(session);
    return session;
}

static void remove_files(struct job *job)
{
    workspace_destroy(CONTAINER_OF(job, struct session, removal)->id);
}

static void on_files_removed(struct job *job)
{
    struct session *session = CONTAINER_OF(job, struct session, removal);
    settings_drop(&session->settings);
    json_decref(session->lease.notes);
    kernels_drop(session);
    free(session->tenant);
    free(session->end_reason);
    free(session);
}

static void remove_history(struct job *job)
{
    history_forget(CONTAINER_OF(job, struct session, removal)->id);
}

/* The folder goes last, because it is how the next start finds a removal that was cut short. */
static void on_history_removed(struct job *job)
{
    work_submit(LANE_CLEANUP, job, remove_files, on_files_removed);
}

void session_unref(struct session *session)
{
    if (--session->references > 0)
        return;
    directory_forget(session);
    list_remove(&session->leftovers.node);
    events_drop(&session->events);
    work_submit(LANE_HISTORY, &session->removal, remove_history, on_history_removed);
}

/* Ending */

static bool fail_ended(const char *reason, struct error *err)
{
    return fail(err, ERROR_SESSION_ENDED, "the session has ended: %s. Create a new one", reason);
}

bool sessions_check_serving(struct error *err)
{
    return !stopped || fail(err, ERROR_UNAVAILABLE, "the server is stopping; try again shortly");
}

void sessions_refuse(void)
{
    stopped = true;
    list_for_each (session, sessions_all(), struct session, node) {
        timer_stop(&session->idle);
        timer_stop(&session->lifetime);
        timer_stop(&session->lease.timer);
    }
}

bool session_check_open(const struct session *session, struct error *err)
{
    return session->phase == SESSION_ENDED ? fail_ended(session->end_reason, err)
                                           : sessions_check_serving(err);
}

static void on_files_expired(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, lifetime);
    session->files_until_ms = 0;
    tally_touch(session);
    session_unref(session);
}

/* The reference that the session had on itself while it was open goes when its files are due to. */
void session_mark_ended(struct session *session, const char *reason, int64_t files_until_ms)
{
    session->phase = SESSION_ENDED;
    free(session->end_reason);
    session->end_reason = xstrdup(reason);
    session->files_until_ms = files_until_ms;
    directory_unlist(session);
    timer_stop(&session->idle);
    timer_stop(&session->lease.timer);
    timer_start(&session->lifetime, MAX(files_until_ms - clock_wall_ms(), 0), on_files_expired);
}

void session_end(struct session *session, const char *by, const char *reason,
                 int64_t files_until_ms, struct waiter *waiter)
{
    bool ended_before = session->phase == SESSION_ENDED;
    if (!ended_before) {
        struct error ended;
        trail_note(session, by, "session.end", json_pack("{s:s}", "reason", reason));
        session_mark_ended(session, reason, files_until_ms);
        fail_ended(reason, &ended);
        kernels_close(session, STOP_SESSION_ENDED, &ended);
        events_publish_text(&session->events, EVENT_ENDED, reason);
        events_close(&session->events);
    }
    if (ended_before || (session->one_shot && files_until_ms == 0)) {
        if (waiter != NULL)
            waiter->done(waiter, NULL);
        return;
    }
    if (files_until_ms > 0) {
        session->disk.clear_tmp = true;
        disk_count(session, NULL);
    }
    standing_store(session, false, waiter);
}

void session_delete(const char *tenant, const char *by, const char *id, struct waiter *waiter)
{
    static const char reason[] = "it was deleted";
    struct error err;
    struct session *session = session_find(tenant, id, &err);
    if (session != NULL) {
        session_end(session, by, reason, 0, waiter);
    } else if (err.kind == ERROR_SESSION_ENDED && (session = directory_look_up(id)) != NULL &&
               session->files_until_ms > 0) {
        session_mark_ended(session, reason, 0);
        standing_store(session, false, waiter);
    } else {
        waiter->done(waiter, err.kind == ERROR_SESSION_ENDED ? NULL : &err);
    }
}

/* Finding */

struct session *session_find(const char *tenant, const char *id, struct error *err)
{
    struct session *session = directory_look_up(id);
    if (session != NULL && session->installs_for == NULL && strcmp(session->tenant, tenant) == 0)
        return session_check_open(session, err) ? session : NULL;

    OWNED_STRING reason = records_end_reason(id, tenant);
    if (reason != NULL)
        fail_ended(reason, err);
    else
        error_set(err, ERROR_SESSION_NOT_FOUND,
                  "you have no session with that id; list your sessions, or create one");
    return NULL;
}

struct session *session_find_files(const char *id, struct error *err)
{
    struct session *session = directory_look_up(id);
    if (session == NULL)
        error_set(err, ERROR_SESSION_ENDED, "the link's session has ended, and its files are gone");
    else if (session->files_until_ms > clock_wall_ms() || session_check_open(session, err))
        return session;
    return NULL;
}

struct session *session_find_history(const char *tenant, const char *id, struct error *err)
{
    struct session *session = directory_look_up(id);
    bool kept =
        session != NULL && session->files_until_ms > 0 && strcmp(session->tenant, tenant) == 0;
    return kept ? session : session_find(tenant, id, err);
}
