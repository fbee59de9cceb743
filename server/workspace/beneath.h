/* For this folder's own use: reaching a path beneath a descriptor, through no link. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* Each gives the caller a descriptor, or -1 with errno set. */
int beneath_open(int dir_fd, const char *path, int flags);

/* Unless `made` is NULL, makes the folders that are missing and adds their number to it. */
int beneath_open_parent(int dir_fd, const char *path, int64_t *made);

/*
 * Describes an entry of a folder. Only a file or a folder is opened, for the caller, because the
 * other end of a FIFO would notice. Failure leaves errno set.
 */
bool beneath_inspect(int dir_fd, const char *name, struct stat *status, int *fd);

/* What a symbolic link says, for the caller to free, or NULL with errno set. */
char *beneath_read_link(int dir_fd, const char *name);

/* Whether errno says that an entry has gone, or has become another kind, since it was seen. */
bool beneath_vanished(void);

/* Turns errno into what a client should hear. Always false. */
bool beneath_explain(const char *path, struct error *err);
