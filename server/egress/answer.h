/*
 * Only the first plain request of a connection is passed on. Not every origin says so in its
 * answer, and a client that was not told would send its next request into nothing.
 */
#pragma once

#include "base/buffer.h"

#define ANSWER_CLOSING "Connection: close\r\n"

/* Zero is its beginning. */
struct answer {
    char line[sizeof "HTTP/1.1 2" - 1]; /* The first bytes of the current one. */
    size_t column;
    bool is_interim, is_past;
};

/* After how many of its next bytes ANSWER_CLOSING belongs. 0 if not among them. */
size_t answer_scan(struct answer *answer, struct slice bytes);

/* Appends an answer of our own, in an origin's place. */
void answer_refusal(struct buffer *out, unsigned status, const char *message);
