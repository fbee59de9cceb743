/* New sessions that each start with a copy of another's variables and files. */
#pragma once

#include "server/session/session.h"

enum fork_manner {
    FORK_PAUSED = 1, /* They start no kernel, and need room among the paused instead. */
    FORK_FILES_ONLY = 2,
};

/*
 * Makes `count` sessions, as the parent is after the cells that came before. Returns the first,
 * borrowed, or NULL if they are not admitted. It opens last, and all of them do or none.
 */
struct session *fork_begin(struct session *parent, const char *by, const struct settings *settings,
                           size_t count, unsigned manner, struct error *err);
