/*
 * Draining: the server makes no new session, and goes on serving those that it has. The switch is a
 * file in the state folder, so another process can work it, and it outlasts a restart.
 */
#pragma once

#include "server/audit/audit.h"

bool drain_is_on(void);

/* False, with the reason to give a client, if it is on. */
bool drain_check(struct error *err);

/* Blocks. Safe on any thread. */
bool drain_set(bool on, struct error *err);

static inline struct deed drain_deed(bool on, const char *by)
{
    return (struct deed){ on ? "drain.on" : "drain.off", .by = by };
}
