/* Saving a kernel's variables: it writes them, and the server keeps the latest. */
#pragma once

#include "server/session/execution.h"
#include "server/workspace/save_files.h"

struct saves {
    bool exists;
    int64_t number, bytes; /* Of that one. */
    json_t *lost;          /* The set of names that it lacks. */

    struct list waiters; /* For a new one. */
    unsigned attempts;
    struct commit *commit; /* While what the kernel wrote is being put on disk. Or NULL. */
    unsigned discards;     /* That the store has yet to hear of. */
};

/* What a session's kernels have in common: their saves pass through one place in its /tmp. */
struct saves_shared {
    int64_t last_number;
    unsigned changes;     /* Counts each time that a save has begun, or has left /tmp. */
    struct kernel *owner; /* Which is saving or restoring. Or NULL. */
    struct timer release;
};

/* Before either. If it is refused, the kernel is advanced once it may try again. */
bool saves_lock(struct kernel *kernel);
void saves_unlock(struct kernel *kernel);

/* Those that a session's kernels have now. */
struct save_list saves_list(const struct session *session);

void saves_init(struct saves *saves);
void saves_drop(struct saves *saves);

/*
 * Brings the save up to date, so that it would survive a loss of power. There may still be none,
 * if no cell has run. No cell runs meanwhile. `done` may be called at once.
 */
void saves_request(struct kernel *kernel, struct waiter *waiter);

/* Whether one has been requested. An idle kernel is then to begin it. */
bool saves_wanted(const struct kernel *kernel);
void saves_begin(struct kernel *kernel);

/* Of the one that has been requested, if any. */
void saves_give_up(struct kernel *kernel, const struct error *err);

void saves_discard(struct kernel *kernel);

/* Whether a server that started now would agree on which save there is. The kernel waits for it. */
bool saves_are_settled(const struct kernel *kernel);

/* The largest that it may be. So much does not count towards `limits.disk_mb`. */
int64_t saves_most_bytes(const struct session *session);
