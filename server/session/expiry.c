/* Pausing or ending a session that is idle, or too old. */
#include <sys/param.h>

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/pause.h"
#include "server/session/session.h"
#include "server/session/standing.h"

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
    struct error unused;
    timer_stop(&session->idle);
    if (session->holds > 0 || session->lease.until_ms > 0 || session->phase != SESSION_OPEN ||
        !sessions_check_serving(&unused))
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
