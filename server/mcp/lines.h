/* Some lines of a text file, for a model to read. Blocking. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/*
 * Appends them, from `first`, which counts from 1, and then a note on how to go on. Reads UTF-8,
 * and UTF-16 that has a byte order mark; other bytes are passed on. Any line ending becomes LF.
 */
bool lines_read(int fd, int64_t first, int64_t most, struct buffer *out, struct error *err);
