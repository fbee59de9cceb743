/*
 * Removes the unfinished and outdated saves that a server which died may have left. For thousands
 * of sessions on a cold disk that takes many seconds, so it is done in the background.
 */
#pragma once

#include "base/waiter.h"

struct session;

struct leftovers {
    struct list node; /* In the queue, until they are gone. */
    struct list waiters;
};

/* For a session that has been loaded from the store. */
void leftovers_suspect(struct session *session);
bool leftovers_remain(const struct session *session);

/* Sets to work on the queue. */
void leftovers_remove(void);

/*
 * Puts the session first. It may have no sandbox until `done`, which may be called at once, or a
 * new save would be taken for a leftover.
 */
void leftovers_wait(struct session *session, struct waiter *waiter);
