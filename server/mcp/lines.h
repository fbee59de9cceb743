/* Some lines of a text file, for a model to read. Blocking. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/*
 * Appends them as UTF-8, from `first`, which counts from 1, and then a note on how to go on. Reads
 * UTF-16 that has a byte order mark, and UTF-8, where a stray byte is taken for cp1252. Any line
 * ending becomes LF.
 */
bool lines_read(int fd, int64_t first, int64_t most, struct buffer *out, struct error *err);
