#include "server/session/session.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hex.h"
#include "base/log.h"
#include "server/limits/limits.h"
#include "server/session/admission.h"
#include "server/session/hoarding.h"
#include "server/session/pause.h"
#include "server/session/pool.h"
#include "server/session/standing.h"
#include "server/session/statistics.h"
#include "server/store/journal.h"
#include "server/store/records.h"
#include "server/store/state.h"
#include "server/workspace/workspace.h"

static const char *own_node = "0000";

static struct {
    void *by_id;   /* Every one that has a tenant and is still referenced. */
    void *by_name; /* Those of `all` that have a name. */
    struct list all;
    int64_t last_serial;
    struct waiter proof, *proven;
    bool stopped;
} sessions = { .all = { &sessions.all, &sessions.all } };

void sessions_set_node(const char *node)
{
    own_node = node;
}

const char *sessions_node(void)
{
    return own_node;
}

const struct list *sessions_all(void)
{
    return &sessions.all;
}

/* Lifetime of the structure */

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct session *look_up(const char *id)
{
    struct session **slot = tfind(id, &sessions.by_id, compare_ids);
    return slot != NULL ? *slot : NULL;
}

static int compare_names(const void *a, const void *b)
{
    const struct session *first = a;
    const struct session *second = b;
    int order = strcmp(first->tenant, second->tenant);
    return order != 0 ? order : strcmp(first->settings.name, second->settings.name);
}

static void take_name(struct session *session)
{
    if (session->settings.name != NULL)
        tsearch(session, &sessions.by_name, compare_names);
}

static void give_up_name(struct session *session)
{
    const char *name = session->settings.name;
    if (name != NULL && session_find_named(session->tenant, name) == session)
        tdelete(session, &sessions.by_name, compare_names);
}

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
    list_init(&session->share.node);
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
    tdelete(session, &sessions.by_id, compare_ids);
    tally_forget(session);
    list_remove(&session->leftovers.node);
    events_drop(&session->events);
    work_submit(LANE_HISTORY, &session->removal, remove_history, on_history_removed);
}

/* Expiry */

static bool is_retained(const struct session *session)
{
    return session->paused && (session->paused_by_user || !session->settings.disposable);
}

static void on_idle(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, idle);
    if (!session->paused && !session->settings.disposable) {
        pause_begin(session, BY_SERVER, PAUSE_IDLE, NULL);
        return;
    }
    OWNED_STRING reason =
        is_retained(session)
            ? xasprintf("it was paused and unused for %g s (retention_s)",
                        (double)lease_retention_ms(session) / 1000)
            : xasprintf("it was idle for %g s (idle_timeout_s)", session->settings.idle_timeout_s);
    session_end(session, BY_SERVER, reason, 0, NULL);
}

/* Retention goes by the calendar, or frequent restarts would put it off for ever. */
void session_start_idle(struct session *session)
{
    timer_stop(&session->idle);
    if (session->holds > 0 || session->lease.until_ms > 0 || session->phase != SESSION_OPEN ||
        sessions.stopped)
        return;
    int64_t delay_ms = is_retained(session)
                           ? session->last_used_ms + lease_retention_ms(session) - clock_wall_ms()
                           : seconds_to_ms(session->settings.idle_timeout_s);
    timer_start(&session->idle, MAX(delay_ms, 0), on_idle);
}

static void on_lifetime_over(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, lifetime);
    OWNED_STRING reason = xasprintf("it reached its lifetime of %g s (max_lifetime_s)",
                                    session->settings.max_lifetime_s);
    session_end(session, BY_SERVER, reason, 0, NULL);
}

void session_start_lifetime(struct session *session)
{
    int64_t lifetime_ms = seconds_to_ms(session->settings.max_lifetime_s);
    if (lifetime_ms > 0)
        timer_start(&session->lifetime, MAX(session->created_ms + lifetime_ms - clock_wall_ms(), 0),
                    on_lifetime_over);
    else
        timer_stop(&session->lifetime);
}

struct session *session_hold(struct session *session)
{
    session->holds++;
    session->last_used_ms = clock_wall_ms();
    timer_stop(&session->idle);
    return session_ref(session);
}

void session_release(struct session *session)
{
    session->last_used_ms = clock_wall_ms();
    session->holds--;
    session_start_idle(session);
    if (session->paused && session->phase == SESSION_OPEN &&
        session->last_used_ms - session->stored_use_ms > lease_retention_ms(session) / 1000)
        standing_store(session, false, NULL);
    session_unref(session);
}

/* Ending */

static bool fail_ended(const char *reason, struct error *err)
{
    return fail(err, ERROR_SESSION_ENDED, "the session has ended: %s. Create a new one", reason);
}

bool sessions_check_serving(struct error *err)
{
    return !sessions.stopped ||
           fail(err, ERROR_UNAVAILABLE, "the server is stopping; try again shortly");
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
static void mark_ended(struct session *session, const char *reason, int64_t files_until_ms)
{
    session->phase = SESSION_ENDED;
    free(session->end_reason);
    session->end_reason = xstrdup(reason);
    session->files_until_ms = files_until_ms;
    list_remove(&session->node);
    give_up_name(session);
    tally_touch(session);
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
        mark_ended(session, reason, files_until_ms);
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
    } else if (err.kind == ERROR_SESSION_ENDED && (session = look_up(id)) != NULL &&
               session->files_until_ms > 0) {
        mark_ended(session, reason, 0);
        standing_store(session, false, waiter);
    } else {
        waiter->done(waiter, err.kind == ERROR_SESSION_ENDED ? NULL : &err);
    }
}

/* Finding */

struct session *session_find(const char *tenant, const char *id, struct error *err)
{
    struct session *session = look_up(id);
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
    struct session *session = look_up(id);
    if (session == NULL)
        error_set(err, ERROR_SESSION_ENDED, "the link's session has ended, and its files are gone");
    else if (session->files_until_ms > clock_wall_ms() || session_check_open(session, err))
        return session;
    return NULL;
}

struct session *session_find_history(const char *tenant, const char *id, struct error *err)
{
    struct session *session = look_up(id);
    bool kept =
        session != NULL && session->files_until_ms > 0 && strcmp(session->tenant, tenant) == 0;
    return kept ? session : session_find(tenant, id, err);
}

struct session *session_find_named(const char *tenant, const char *name)
{
    const struct session key = { .tenant = (char *)tenant, .settings.name = (char *)name };
    struct session **slot = tfind(&key, &sessions.by_name, compare_names);
    return slot != NULL ? *slot : NULL;
}

/* Opening */

static void enrol(struct session *session, const char *tenant, int64_t created_ms)
{
    session->tenant = xstrdup(tenant);
    session->events.charge.account = budget_account(tenant);
    session->created_ms = session->last_used_ms = created_ms;
    session->serial = sessions.last_serial = MAX(sessions.last_serial + 1, created_ms * 1000);
    list_append(&sessions.all, &session->node);
    tsearch(session, &sessions.by_id, compare_ids);
    tally_touch(session);
}

static void on_opened(struct waiter *waiter, const struct error *err)
{
    struct session *session = CONTAINER_OF(waiter, struct session, opening);
    struct error ended;
    if (err != NULL)
        session_end(session, BY_SERVER, "it could not be started", 0, NULL);
    else if (session->kernel.closed && !session_check_open(session, &ended))
        err = &ended;
    if (err == NULL) {
        session->phase = SESSION_OPEN;
        session_start_lifetime(session);
        lease_start(session);
        if (session->admitted_us != 0)
            statistics_time(&statistics.creates, session->admitted_us);
    }
    waiters_finish(&session->waiters, err);
    session_release(session);
}

void session_enrol(struct session *session, const char *tenant, const char *by)
{
    enrol(session_hold(session), tenant, clock_wall_ms());
    take_name(session);
    session->phase = SESSION_OPENING;
    session->opening.done = on_opened;
    disk_watch(session);
    trail_created(session, by);
}

static void on_first_kernel(struct waiter *waiter, const struct error *err)
{
    struct session *session = CONTAINER_OF(waiter, struct session, opening);
    waiter->done = on_opened;
    if (err != NULL || session->one_shot)
        on_opened(waiter, err);
    else
        standing_store(session, false, waiter);
}

struct session *session_create(const char *tenant, const char *by, struct settings *settings,
                               bool one_shot, struct error *err)
{
    if (!sessions_check_serving(err) || !admission_check_create(tenant, settings, 1, one_shot, err))
        return NULL;
    int64_t admitted_us = clock_now_us();
    struct session *session = pool_claim(settings->template);
    size_t template = templates_index(templates_find(settings->template));
    (session != NULL ? statistics.pool_hits : statistics.pool_misses)[template]++;
    if (session == NULL)
        session = session_new(NULL);
    session->admitted_us = admitted_us;
    if (!session_adopt_settings(session, settings, err)) {
        kernels_close(session, STOP_SESSION_ENDED, err);
        session_unref(session);
        return NULL;
    }

    session_enrol(session, tenant, by);
    session->one_shot = one_shot;
    session->opening.done = on_first_kernel;
    kernel_wait_ready(&session->kernel, &session->opening);
    return session;
}

void session_wait_open(struct session *session, struct waiter *waiter)
{
    if (session->phase == SESSION_OPENING)
        list_append(&session->waiters, &waiter->node);
    else
        waiter->done(waiter, NULL);
}

/* The server's start and stop */

/* The store orders them only by the millisecond. */
static void sort_in(struct session *session)
{
    list_remove(&session->node);
    struct list *before = sessions.all.previous;
    while (before != &sessions.all &&
           CONTAINER_OF(before, struct session, node)->serial > session->serial)
        before = before->previous;
    list_append(before->next, &session->node);
    sessions.last_serial = MAX(sessions.last_serial, session->serial);
}

static bool restore(const struct record *record, struct error *err)
{
    struct session *session = session_new(record->id);
    enrol(session, record->tenant, record->time_ms);
    if (record->settings == NULL) {
        mark_ended(session, record->reason, record->files_until_ms);
        disk_count(session, NULL);
        return true;
    }
    session->phase = SESSION_OPEN;
    session->disk.counted = false;
    if (!standing_load(session, record, err))
        return false;
    sort_in(session);
    leftovers_suspect(session);
    take_name(session);
    session_start_lifetime(session);
    lease_start(session);
    session_start_idle(session);
    return true;
}

/* Pooled and one-shot sessions, and ended ones whose removal was cut short. */
static void remove_strays(void)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, STATE_SESSIONS);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;)
        if (strlen(entry->d_name) == SESSION_ID_DIGITS && look_up(entry->d_name) == NULL)
            session_unref(session_new(entry->d_name));
    incoming_discard_all();
}

static void on_proven(struct waiter *proof, const struct error *err)
{
    leftovers_remove(); /* Any sooner, it would slow the start. */
    sessions.proven->done(sessions.proven, err);
}

bool sessions_start(struct waiter *proven, struct error *err)
{
    disk_start();
    hoarding_start();
    if (!journal_recover(err) || !records_load(restore, err))
        return false;
    remove_strays();
    sessions.proven = proven;
    sessions.proof.done = on_proven;
    pool_start(&sessions.proof);
    return true;
}

void sessions_refuse(void)
{
    sessions.stopped = true;
    list_for_each (session, &sessions.all, struct session, node) {
        timer_stop(&session->idle);
        timer_stop(&session->lifetime);
        timer_stop(&session->lease.timer);
    }
}
