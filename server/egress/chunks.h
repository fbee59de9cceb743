/* Finding the end of a request's body, so that no second request can follow it unread. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct chunks {
    bool chunked;
    uint64_t data_bytes; /* So many come next. */
    bool in_chunk;       /* And after those a CRLF. */
    bool ended, broken;
};

/* `body_bytes` is as in a proxy_head. */
struct chunks chunks_begin(int64_t body_bytes);

/*
 * How many of the first bytes make the next piece of the body: all data, or all framing. 0 if more
 * are needed, or if it has ended or is broken. Extensions and trailers break it.
 */
size_t chunks_next(struct chunks *chunks, struct slice bytes, bool *is_data);
