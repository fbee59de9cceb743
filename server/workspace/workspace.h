/*
 * All of the server's access to sessions' files. Everything here blocks, so belongs on a worker.
 *
 * A sandbox can change its workspace at any moment. So each path is resolved once, by openat2,
 * beneath the workspace and through no link, and all else is done to the descriptor. `session` is
 * an id that the server made, and each `path` has been through path_normalize.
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

/* Gives the caller a regular file, open for reading, or -1. */
int workspace_open_file(const char *session, const char *path, struct stat *status,
                        struct error *err);
int workspace_open_folder(const char *session, const char *path, struct error *err);

/* What a symbolic link says, for the caller to free, or NULL. */
char *workspace_read_link(const char *session, const char *path);

bool workspace_remove(const char *session, const char *path, bool recursive, struct error *err);

/* A file being received. It stays out of every sandbox's sight until it is whole. */
struct incoming {
    int fd; /* -1 before the first write. */
    char path[48];
};

bool incoming_write(struct incoming *incoming, const void *data, size_t length, struct error *err);

/* Makes the parent folders, and replaces any old file in one step. */
bool incoming_commit(struct incoming *incoming, const char *session, const char *path,
                     struct error *err);

/* Harmless after a commit. */
void incoming_discard(struct incoming *incoming);

/* Removes what a killed server left half received. */
void incoming_discard_all(void);
