#include "server/session/shutdown.h"

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/pause.h"
#include "server/session/pool.h"
#include "server/session/scribe.h"

enum { TICK_MS = 10 };

/* A save takes memory, so only a few start at once. One that is slow gives up its place. */
enum { PLACES = 16, PLACE_MS = 1000 };

static struct {
    struct timer tick;
    int64_t interrupt_us, give_up_us;
    bool over;
} shutdown_state;

/* A terminal, or a server that was left in the background, would only use up the time. */
static void stop_endless_commands(struct session *session)
{
    list_for_each (execution, &session->recent, struct execution, in_history) {
        const struct execution_request *request = &execution->request;
        bool left = (request->manner & MANNER_WHOLE) && list_empty(&execution->followers);
        if (request->kind == EXECUTION_COMMAND && (left || request->terminal.columns > 0))
            session_stop(execution, STOP_SHUTDOWN);
    }
}

static int count_free_places(int64_t now_us)
{
    int places = PLACES;
    list_for_each (session, sessions_all(), struct session, node)
        places -= session->pauses > 0 && session->wound_down_us != 0 &&
                  now_us - session->wound_down_us < PLACE_MS * 1000L;
    return places;
}

/* Returns whether there is still something to wait for. */
static bool wind_down(struct session *session, bool interrupt, int *places)
{
    if (interrupt) {
        commands_stop(session, NULL, STOP_SHUTDOWN);
        kernels_for_each (kernel, session)
            if (kernel->running != NULL && !kernel->running->request.unasked)
                kernel_stop(kernel, kernel->running, STOP_SHUTDOWN);
    }
    stop_endless_commands(session);
    if (session_is_busy(session) || session->pauses > 0)
        return true;
    if (session->paused || session->one_shot || session->phase != SESSION_OPEN ||
        session->wound_down_us != 0)
        return session->phase == SESSION_OPENING;
    if (*places > 0) {
        --*places;
        session->wound_down_us = clock_now_us();
        pause_begin(session, BY_SERVER, PAUSE_SHUTDOWN, NULL);
    }
    return true;
}

static void on_tick(struct timer *timer)
{
    int64_t now_us = clock_now_us();
    int places = count_free_places(now_us);
    bool waiting = false;
    list_for_each (session, sessions_all(), struct session, node)
        waiting |= wind_down(session, now_us >= shutdown_state.interrupt_us, &places);
    shutdown_state.over = !waiting || now_us >= shutdown_state.give_up_us;
    timer_start(timer, TICK_MS, on_tick);
}

int64_t shutdown_patience_ms(void)
{
    enum { RECOVERY_PATIENCE_S = 15 }; /* To kill a cell that ignores SIGINT, and roll it back. */
    int64_t queue_ms = tally_of_server().live / PLACES * (PLACE_MS + TICK_MS);
    return queue_ms + seconds_to_ms(limits.drain_s + limits.grace_s + RECOVERY_PATIENCE_S +
                                    limits.save_timeout_s);
}

void shutdown_begin(void)
{
    sessions_refuse();
    pool_stop();
    list_for_each (session, sessions_all(), struct session, node)
        kernels_for_each (kernel, session)
            kernel_cancel_queue(kernel, STOP_SHUTDOWN);
    shutdown_state.interrupt_us = clock_now_us() + seconds_to_ms(limits.drain_s) * 1000;
    shutdown_state.give_up_us = clock_now_us() + shutdown_patience_ms() * 1000;
    on_tick(&shutdown_state.tick);
}

void shutdown_hurry(void)
{
    shutdown_state.interrupt_us = 0;
}

bool shutdown_is_over(void)
{
    return shutdown_state.over;
}

void shutdown_finish(void)
{
    struct error stopping;
    timer_stop(&shutdown_state.tick);
    sessions_refuse();
    sessions_check_serving(&stopping);
    pool_stop();
    scribe_flush();

    /* The newest first: closing a session that is being forked ends its children. */
    for (struct list *node = sessions_all()->previous; node != sessions_all();) {
        struct session *session = CONTAINER_OF(node, struct session, node);
        node = node->previous;
        kernels_close(session, STOP_SHUTDOWN, &stopping);
        events_close(&session->events);
    }
}
