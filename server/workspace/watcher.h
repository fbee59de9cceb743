/*
 * Watching a folder of a session for changes, by whomever. Main thread only, and nothing here
 * blocks. A watcher that would miss a change fails instead.
 */
#pragma once

#include "base/waiter.h"
#include "server/limits/budget.h"
#include "server/workspace/watched.h"

struct watcher_change {
    enum file_change kind;
    const char *name; /* From the watched folder, which itself is "". */
    const char *session;
    const char *path, *clean_path; /* A normal one, and one under the folder as it was given. */
};

struct watcher_plan {
    const char *session;
    const char *folder; /* A clean path: see resolve.h. */
    bool recursive;
    struct account *account;

    /* Appends a change in the owner's own form. Called on a worker. */
    void (*describe)(struct buffer *out, const struct watcher_change *change);
};

/* Lives inside its owner. It is not told anything from within the functions below. */
struct watcher_owner {
    void (*news)(struct watcher_owner *owner); /* There are changes, or it has failed. */
};

/* NULL if it is refused. Copies the plan. It is watching once it has first caught up. */
struct watcher *watcher_start(const struct watcher_plan *plan, struct watcher_owner *owner,
                              struct error *err);

/* The waiter hears, never of an error, once all that has happened until now can be taken. */
void watcher_catch_up(struct watcher *watcher, struct waiter *waiter);

/* False, with the reason, if it has failed. */
bool watcher_check(const struct watcher *watcher, struct error *err);

/* Gives the caller the changes so far. Once there are no more, fails as watcher_check does. */
bool watcher_take(struct watcher *watcher, struct buffer *changes, struct error *err);

/* It frees itself. `waiter` may be NULL, and hears once the session has its share back. */
void watcher_stop(struct watcher *watcher, struct waiter *waiter);
