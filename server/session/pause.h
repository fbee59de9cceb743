/* A paused session is its settings, its files and its saved variables, and holds no process. */
#pragma once

#include "server/session/session.h"

enum pause_reason {
    PAUSE_IDLE, /* Called off if the session is used meanwhile. */
    PAUSE_ASKED,
    PAUSE_SHUTDOWN,
};

/*
 * After the cells that came before. Commands are interrupted. If it fails, the session stays live.
 * `waiter` may be NULL, and is told before any later cell resumes the session.
 */
void pause_begin(struct session *session, const char *by, enum pause_reason reason,
                 struct waiter *waiter);

/* The same as one that is asked for, but it interrupts the cells first. */
void pause_now(struct session *session, const char *by, bool keeps_variables,
               struct waiter *waiter);

/* Until no pause is under way, whether or not they succeed. `done` may be called at once. */
void pause_wait(struct session *session, struct waiter *waiter);

/* Makes it count as live, whether or not there is room. Its next kernel restores the variables. */
void pause_end(struct session *session);
