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
void pause_begin(struct session *session, enum pause_reason reason, struct waiter *waiter);

/* Makes it count as live, whether or not there is room. Its next kernel restores the variables. */
void pause_end(struct session *session);
