/*
 * All of the server's access to sessions' files. Everything here blocks, so belongs on a worker.
 *
 * A sandbox can change its workspace at any moment. So each path is resolved once, by openat2,
 * beneath the workspace and through no link, and all else is done to the descriptor. `session` is
 * an id that the server made, and each `path` is a normal one, from path_normalize or
 * resolve_links.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "server/workspace/tree.h"

/* Makes a session's folders, or makes them usable again. */
bool workspace_prepare(const char *session, struct error *err);
void workspace_destroy(const char *session);
void workspace_clear_tmp(const char *session);

/* With its /tmp. */
struct tree_size workspace_measure(const char *session, int64_t most_entries);

/*
 * Makes the folders of `to`, a new session, and copies the workspace and /tmp of `from` into them,
 * without sockets. Blocks are shared where the file system can. Syncs nothing, and after a failure
 * leaves what it has copied.
 */
bool workspace_copy(const char *from, const char *to, struct tree_size most, struct error *err);

/* Puts a session's folder on disk, with all that is in it, to survive a loss of power. */
bool workspace_sync(const char *session, struct error *err);

/* Gives the caller a regular file, open for reading, or -1. */
int workspace_open_file(const char *session, const char *path, struct stat *status,
                        struct error *err);
int workspace_open_folder(const char *session, const char *path, struct error *err);

/* For this folder's own use. As beneath_open_parent. */
int workspace_open_parent(const char *session, const char *path, int64_t *made);

/* What a symbolic link says, for the caller to free, or NULL. */
char *workspace_read_link(const char *session, const char *path);

/* The change is on disk when it returns. */
bool workspace_remove(const char *session, const char *path, bool recursive, struct error *err);

/* A file being received. It stays out of every sandbox's sight until it is whole. */
struct incoming {
    int fd; /* -1 before the first write. */
    char path[48];
};

bool incoming_write(struct incoming *incoming, const void *data, size_t length, struct error *err);

/* Starts putting what has been written on disk, so that the commit has less to wait for. */
void incoming_begin_sync(const struct incoming *incoming);

/* Makes the parent folders, replaces any old file in one step but for its mode, and syncs. */
bool incoming_commit(struct incoming *incoming, const char *session, const char *path,
                     struct error *err);

/* Harmless after a commit. */
void incoming_discard(struct incoming *incoming);

/* Removes what a killed server left half received. */
void incoming_discard_all(void);
