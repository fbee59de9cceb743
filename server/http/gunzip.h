/* A body with Content-Encoding: gzip, inflated in pieces of a size that the caller chooses. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct gunzip *gunzip_new(void);
void gunzip_free(struct gunzip *gunzip);

/* Consumes from `in`, and appends up to `most` bytes to `out`. For a worker. */
bool gunzip_run(struct gunzip *gunzip, struct buffer *in, struct buffer *out, size_t most,
                struct error *err);

/* Whether the last run filled its room, so that another may give more even with no more input. */
bool gunzip_has_more(const struct gunzip *gunzip);

/* Once all has been run: whether that was a whole stream, with the right checksum. */
bool gunzip_check_whole(const struct gunzip *gunzip, struct error *err);
