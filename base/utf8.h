/* UTF-8 as strangers send it. A character here is one code point. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* The start of a character whose rest has not arrived yet. Zero is empty. */
struct utf8_carry {
    unsigned char length;
    char bytes[4];
};

/* The length of the valid character that `text` starts with, or 0. */
size_t utf8_character(struct slice text);
bool utf8_valid(struct slice text);

/* The code point of one valid character. */
uint32_t utf8_decode(struct slice character);

/* The length of the byte order mark that `text` starts with, or 0. */
size_t utf8_bom(struct slice text);

/*
 * Appends `text` with U+FFFD for each malformed sequence, as Python's "replace" does. A character
 * that is cut off at the end waits in `carry` for the next call; with no carry it is malformed.
 */
void utf8_repair(struct buffer *out, struct slice text, struct utf8_carry *carry);

/* These go by lead bytes alone, so they are safe on any bytes and exact on valid ones. */
size_t utf8_count(struct slice text);
struct slice utf8_first(struct slice text, size_t characters);
struct slice utf8_last(struct slice text, size_t characters);

/* The nearest offset at or before `offset` that does not split a character. */
size_t utf8_boundary(struct slice text, size_t offset);
