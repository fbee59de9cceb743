/* Blotting a secret out of a stream: as it is, and as JSON and URLs write it. */
#pragma once

#include "base/buffer.h"

struct scrub {
    struct buffer forms[7];
    size_t longest;
    struct buffer held;
};

/* The secret is one word of printable ASCII. */
void scrub_init(struct scrub *scrub, const char *secret);
void scrub_drop(struct scrub *scrub);

/* Appends the bytes with stars in the secret's place, but for an ending that must wait for more. */
void scrub_pass(struct scrub *scrub, struct slice bytes, struct buffer *out);

/* Appends what was waiting. */
void scrub_end(struct scrub *scrub, struct buffer *out);
