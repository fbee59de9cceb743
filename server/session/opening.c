/* From a create until the session has its first kernel, and has been stored. */
#include "base/clock.h"
#include "server/session/admission.h"
#include "server/session/directory.h"
#include "server/session/pool.h"
#include "server/session/standing.h"
#include "server/session/statistics.h"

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
    directory_add(session_hold(session), tenant, clock_wall_ms());
    directory_take_name(session);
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
