/*
 * Writes ended executions to the store. A commit costs a fifth of a small cell, so it waits a few
 * milliseconds: the reply leaves first, and those that end meanwhile share it.
 */
#pragma once

#include "server/session/execution.h"

/* Takes it from the session's `recent` once it is written, or at once if it is not `wanted`. */
void scribe_take(struct execution *execution, bool wanted);

/* Puts whatever waits on LANE_HISTORY now. */
void scribe_flush(void);
