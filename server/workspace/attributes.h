/* A file's extended attributes, of the kind that any user may set. Blocking. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* About what ext4 has room for. */
enum { ATTRIBUTES_MAX_BYTES = 4096 };

/* `pairs` is names and values in turn, each ended by a NUL. */
bool attributes_write(int fd, struct slice pairs, struct error *err);

/* These two leave out what is past the bound. The first also cuts a value at a NUL. */
void attributes_read(int fd, struct buffer *pairs);
void attributes_copy(int from_fd, int to_fd);
