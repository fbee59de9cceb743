/* Saving a session's variables: the kernel writes them, and the server keeps the latest. */
#pragma once

#include "server/session/execution.h"

struct saves {
    bool exists;
    int64_t number, bytes; /* Of that one. */
    json_t *lost;          /* The set of names that it lacks. */

    int64_t last_number;
    struct list waiters; /* For a new one. */
    unsigned attempts;
    unsigned changes;      /* Counts each time that a save has begun, or has left /tmp. */
    struct commit *commit; /* While what the kernel wrote is being put on disk. Or NULL. */
    unsigned discards;     /* That the store has yet to hear of. */
};

void saves_init(struct saves *saves);
void saves_drop(struct saves *saves);

/*
 * Brings the save up to date, so that it would survive a loss of power. There may still be none,
 * if no cell has run. No cell runs meanwhile. `done` may be called at once.
 */
void saves_request(struct session *session, struct waiter *waiter);

/* Whether one has been requested. An idle kernel is then to begin it. */
bool saves_wanted(const struct session *session);
void saves_begin(struct session *session);

/* Of the one that has been requested, if any. */
void saves_give_up(struct session *session, const struct error *err);

void saves_discard(struct session *session);

/* Whether a server that started now would agree on which save there is. The kernel waits for it. */
bool saves_are_settled(const struct session *session);

/* The largest that it may be. So much does not count towards `limits.disk_mb`. */
int64_t saves_most_bytes(const struct session *session);
