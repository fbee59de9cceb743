/* For this folder's own use: reaching a path beneath a descriptor, through no link. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Each gives the caller a descriptor, or -1 with errno set. */
int beneath_open(int dir_fd, const char *path, int flags);

/* Unless `made` is NULL, makes the folders that are missing and adds their number to it. */
int beneath_open_parent(int dir_fd, const char *path, int64_t *made);

/* Turns errno into what a client should hear. Always false. */
bool beneath_explain(const char *path, struct error *err);
