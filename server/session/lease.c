#include "server/session/lease.h"

#include <sys/param.h>

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/pause.h"
#include "server/session/standing.h"

enum { RETRY_MS = 60000 };

static void on_expired(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, lease.timer);
    if (session->lease.expiry == EXPIRY_ENDS) {
        session_end(session, BY_SERVER, "it reached its timeout", 0, NULL);
        return;
    }
    timer_start(timer, RETRY_MS, on_expired); /* Until a pause succeeds. */
    pause_now(session, BY_SERVER, session->lease.expiry == EXPIRY_PAUSES, NULL);
}

void lease_start(struct session *session)
{
    struct lease *lease = &session->lease;
    if (lease->until_ms > 0 && session->phase == SESSION_OPEN)
        timer_start(&lease->timer, MAX(lease->until_ms - clock_wall_ms(), 0), on_expired);
    else
        timer_stop(&lease->timer);
}

void lease_end(struct lease *lease)
{
    lease->until_ms = 0;
    timer_stop(&lease->timer);
}

/* One that is opening is about to be stored anyway, and a fork's children must not be before. */
static void store(struct session *session, struct waiter *waiter)
{
    struct error err;
    bool is_open = session_check_open(session, &err);
    if (is_open && session->recorded)
        standing_store(session, false, waiter);
    else if (is_open && waiter != NULL)
        session_wait_open(session, waiter);
    else if (waiter != NULL)
        waiter->done(waiter, &err);
}

void lease_set(struct session *session, int64_t until_ms, enum expiry expiry, struct waiter *waiter)
{
    session->lease.until_ms = until_ms;
    session->lease.expiry = expiry;
    lease_start(session);
    session_start_idle(session);
    store(session, waiter);
}

void lease_retain(struct session *session, int64_t retention_s, struct waiter *waiter)
{
    session->lease.retention_s = retention_s;
    session_start_idle(session);
    store(session, waiter);
}

int64_t lease_retention_ms(const struct session *session)
{
    int64_t own_ms = session->lease.retention_s * 1000;
    int64_t most_ms = seconds_to_ms(limits.retention_s);
    return own_ms > 0 ? MIN(own_ms, most_ms) : most_ms;
}

void lease_annotate(struct session *session, const char *protocol, json_t *notes,
                    struct waiter *waiter)
{
    json_object_set_new(session->lease.notes, protocol, notes);
    store(session, waiter);
}

json_t *lease_notes(const struct session *session, const char *protocol)
{
    return json_object_get(session->lease.notes, protocol);
}
