/* A body with Content-Encoding: gzip, inflated on a worker, a bounded piece at a time. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Given each piece, which may be empty. After an error there are no more. */
typedef void gunzip_handler(void *owner, struct slice plain, const struct error *err);

/* It holds two pieces besides its input. */
struct gunzip *gunzip_new(size_t piece_bytes, gunzip_handler *inflated, void *owner);

/* Its owner hears no more. */
void gunzip_free(struct gunzip *gunzip);

/* Where to put what arrives. */
struct buffer *gunzip_input(struct gunzip *gunzip);

/* Starts on the next piece, unless it is busy or has nothing to work on. */
void gunzip_continue(struct gunzip *gunzip);
bool gunzip_is_busy(const struct gunzip *gunzip);

/* Once all has been inflated: whether that was a whole stream, with the right checksum. */
bool gunzip_check_whole(const struct gunzip *gunzip, struct error *err);
