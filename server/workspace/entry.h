/* One name in a session's files: looking at it, making it and moving it. As in workspace.h. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

struct entry_facts {
    struct stat status;
    struct buffer attributes; /* As attributes.h has them. A link has its target's. */

    /* Of a link. One that leads to nothing in reach has its own text as the target, and mode 0. */
    char *target;
    mode_t target_mode;
};

/* *facts starts as zero. Drop it either way. */
bool entry_read(const char *session, const char *path, struct entry_facts *facts,
                struct error *err);
void entry_drop(struct entry_facts *facts);

/*
 * These two make the folders that are missing, and add their number to *made, which is NULL if the
 * session has no room for any. The change is on disk when they return.
 */
bool entry_make_folder(const char *session, const char *path, int64_t *made, struct error *err);
bool entry_move(const char *session, const char *from, const char *to, int64_t *made,
                struct error *err);
