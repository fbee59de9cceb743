/* The fields of a message: 64-bit little-endian numbers, and bytes that follow their length. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

void wire_put_number(struct buffer *out, uint64_t number);
void wire_put_bytes(struct buffer *out, struct slice bytes);

/* Text that may have lost its middle: the head, how many characters were cut, and the tail. */
struct clipped {
    struct slice head;
    uint64_t cut_chars;
    struct slice tail;
};

/* Keeps about `keep_bytes` of each end. */
void wire_put_clipped(struct buffer *out, struct slice text, size_t keep_bytes);

/*
 * Reading past the end gives zero or nothing, and sets `broken`. So read every field, and ask
 * wire_finished once before acting on any. Slices borrow from the message.
 */
struct wire {
    struct slice rest;
    bool broken;
};

uint64_t wire_number(struct wire *wire);
struct slice wire_bytes(struct wire *wire);
struct clipped wire_clipped(struct wire *wire);

static inline bool wire_has_more(const struct wire *wire)
{
    return !wire->broken && wire->rest.length > 0;
}

static inline bool wire_finished(const struct wire *wire)
{
    return !wire->broken && wire->rest.length == 0;
}
