/* Putting files on disk, to survive a loss of power. Blocking. */
#pragma once

#include "base/error.h"

/* For more files than this, one syncfs is quicker, though it waits for everyone else's data too. */
enum { SYNC_MAX_SINGLY = 256 };

/* Starts writing a file's data, so that a later sync has less to wait for. */
void sync_begin(int fd);

bool sync_one(int fd, struct error *err);
bool sync_folder(const char *path, struct error *err);
bool sync_file_system(int fd, struct error *err);

/* A folder, with all that lies beneath it. */
bool sync_tree(int folder_fd, struct error *err);

/* The folders that lead to `path` in a session's workspace, from the one of all sessions down. */
bool sync_way_to(const char *session, const char *path, struct error *err);
