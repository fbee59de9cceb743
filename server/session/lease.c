#include "server/session/lease.h"

#include <sys/param.h>

#include "base/clock.h"
#include "server/session/pause.h"
#include "server/session/standing.h"

enum { RETRY_MS = 60000 };

static void on_expired(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, lease.timer);
    if (!session->lease.pauses) {
        session_end(session, "it reached its timeout", 0, NULL);
        return;
    }
    timer_start(timer, RETRY_MS, on_expired); /* Until a pause succeeds. */
    kernels_for_each (kernel, session)
        kernel_stop_cells(kernel, STOP_PAUSE);
    pause_begin(session, PAUSE_ASKED, NULL);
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

void lease_set(struct session *session, int64_t until_ms, bool pauses, struct waiter *waiter)
{
    session->lease.until_ms = until_ms;
    session->lease.pauses = pauses;
    lease_start(session);
    session_start_idle(session);
    store(session, waiter);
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
