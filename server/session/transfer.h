/*
 * One file on its way into a session, within its disk quota, and all or nothing. One buffer fills
 * while a worker writes the other, so a file of any size costs two buffers, and a slow disk slows
 * only its own client.
 */
#pragma once

#include "server/session/session.h"
#include "server/workspace/workspace.h"

struct transfer_plan {
    const char *path;   /* Normal. NULL to keep the file out of the workspace, for the owner. */
    bool follows_links; /* And then `path` is a clean one: see resolve.h. */
    struct slice attributes; /* As attributes.h has them. */
    int64_t size;            /* -1 if it is not known. */
    const char *by;
};

struct transfer_result {
    struct session *session;
    int64_t size;

    /* If it had no path. The owner takes the file, and `size` bytes reserved on the disk. */
    struct incoming file;
};

/* Lives inside its owner. Neither is called from within the functions below. */
struct transfer_owner {
    void (*has_room)(struct transfer_owner *owner);

    /* The transfer is gone. One of `result` and `err` is NULL. */
    void (*done)(struct transfer_owner *owner, const struct transfer_result *result,
                 const struct error *err);
};

/* NULL if it is refused. Holds the session, and copies the plan. */
struct transfer *transfer_begin(struct session *session, const struct transfer_plan *plan,
                                struct transfer_owner *owner, struct error *err);

/* False if it took nothing: offer the same again after `has_room`. */
bool transfer_add(struct transfer *transfer, struct slice bytes);
void transfer_end(struct transfer *transfer);

/* The owner hears no more. The file is dropped, unless it had ended and is being put in place. */
void transfer_abandon(struct transfer *transfer);
