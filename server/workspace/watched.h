/* The folders that one watcher covers, and what inotify's events mean for them. Blocking. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "server/workspace/notify.h"

enum file_change {
    FILE_CREATED,
    FILE_WRITTEN,
    FILE_REMOVED,
    FILE_RENAMED, /* Of the old name. The new one is created. */
    FILE_TOUCHED, /* Its mode, its times or its other attributes. */
};

struct watched {
    /* Borrowed. */
    const char *session;
    const char *folder; /* A normal path. */
    struct listener *listener;
    bool recursive;

    /* `name` is from the watched folder, which itself is "". */
    bool (*report)(struct watched *watched, enum file_change kind, const char *name,
                   struct error *err);

    size_t bytes; /* About how much it holds. */

    /* The rest is its own. It starts as zero, but for the list. */
    void *by_number;
    struct list folders;
    uint32_t move_cookie;
    char *moved_folder; /* That the last event took away, perhaps to elsewhere in the tree. */
    int64_t deadline_us;
};

bool watched_open(struct watched *watched, struct error *err);

/* Reports what a listener's events mean, and follows the folders that come and go. */
bool watched_digest(struct watched *watched, struct slice events, struct error *err);

/* Harmless to repeat. */
void watched_close(struct watched *watched);
