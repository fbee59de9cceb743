/* Stopping the session core so that the next start finds every session as it was. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Refuses new work and cancels queued cells. What is running gets `drain_s` to end by itself, and
 * is then interrupted. Sessions are paused, a few at a time, once nothing runs in them.
 */
void shutdown_begin(void);

/* The longest that this can take. */
int64_t shutdown_patience_ms(void);

/* Interrupts what is running now. */
void shutdown_hurry(void);

/* Whether every session has been paused or has failed to be, or the time for that is up. */
bool shutdown_is_over(void);

/* Kills every sandbox that is left. Needs no shutdown_begin. */
void shutdown_finish(void);
