/* How Connect frames a stream's messages: a byte of flags, a 32-bit big-endian length, the bytes.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum envelope_kind { ENVELOPE_MESSAGE = 0, ENVELOPE_END = 2 };

enum { ENVELOPE_HEADER_BYTES = 5 };

void envelope_put(struct buffer *out, enum envelope_kind kind, struct slice payload);

/*
 * Finds the message that a client's `bytes` start with. Its `data` is NULL until all of it is
 * there. One that is too long or of the wrong kind is refused as soon as its header is.
 */
bool envelope_peek(struct slice bytes, size_t most_bytes, struct slice *message, struct error *err);
