/* One page of a folder's entries, in the order of their paths' parts. Blocking. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct listing_entry {
    char *path;       /* From the workspace. Any bytes. */
    const char *type; /* "file", "directory", "symlink" or "other". */
    int64_t size, modified_ms;
};

struct listing {
    /* What to list. Borrowed. */
    const char *folder;
    const char *glob;  /* Or NULL. With a slash it is matched from `folder`, else against names. */
    const char *after; /* The last path of the previous page, or NULL. */
    bool recursive;
    int most_depth; /* Of a recursive one, or 0 for no bound of its own. */
    size_t most;

    struct listing_entry *entries;
    size_t count;
    bool has_more;
};

bool listing_read(struct listing *listing, const char *session, struct error *err);

/* Reads the page after the one that it holds, or the first if it holds none. */
bool listing_turn_page(struct listing *listing, const char *session, struct error *err);

void listing_drop(struct listing *listing);
