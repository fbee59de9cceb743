#include "server/http/gunzip.h"

#include <zlib.h>

#include "base/log.h"
#include "base/work.h"
#include "server/limits/budget.h"

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct gunzip {
    gunzip_handler *inflated; /* NULL once it has been given up. */
    void *owner;
    struct buffer arrived;
    size_t piece_bytes;
    bool busy;
    struct charge charge; /* Only while it outlasts its owner, who pays until then. */

    /* The worker's, while it is busy. */
    struct job job;
    z_stream stream;
    struct buffer in, out;
    bool whole, failed;
    bool filled; /* The last piece was a full one, so there may be more with no more input. */
    struct error error;
};

struct gunzip *gunzip_new(size_t piece_bytes, gunzip_handler *inflated, void *owner)
{
    struct gunzip *gunzip = xcalloc(1, sizeof *gunzip);
    *gunzip = (struct gunzip){ inflated, owner, .piece_bytes = piece_bytes };
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK)
        die("cannot start zlib");
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip == NULL)
        return;
    gunzip->inflated = NULL;
    buffer_drop(&gunzip->arrived);
    budget_set(&gunzip->charge, gunzip->busy ? 2 * gunzip->piece_bytes : 0);
    if (gunzip->busy)
        return;
    inflateEnd(&gunzip->stream);
    buffer_drop(&gunzip->in);
    buffer_drop(&gunzip->out);
    free(gunzip);
}

static void inflate_piece(struct job *job)
{
    struct gunzip *gunzip = CONTAINER_OF(job, struct gunzip, job);
    z_stream *stream = &gunzip->stream;
    buffer_truncate(&gunzip->out, 0);
    stream->next_in = (Bytef *)gunzip->in.data;
    stream->avail_in = (uInt)gunzip->in.length;
    stream->next_out = (Bytef *)buffer_reserve(&gunzip->out, gunzip->piece_bytes);
    stream->avail_out = (uInt)gunzip->piece_bytes;
    do {
        /* Streams that follow each other are one file. */
        if (gunzip->whole && stream->avail_in > 0)
            inflateReset(stream);
        int status = inflate(stream, Z_NO_FLUSH);
        gunzip->failed = status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR;
        if (gunzip->failed) {
            error_set(&gunzip->error, ERROR_INVALID_REQUEST, "the body is not valid gzip: %s",
                      stream->msg != NULL ? stream->msg : zError(status));
            return;
        }
        gunzip->whole = status == Z_STREAM_END;
    } while (gunzip->whole && stream->avail_in > 0 && stream->avail_out > 0);

    gunzip->filled = stream->avail_out == 0;
    buffer_consume(&gunzip->in, gunzip->in.length - stream->avail_in);
    buffer_commit(&gunzip->out, gunzip->piece_bytes - stream->avail_out);
}

static void on_inflated(struct job *job)
{
    struct gunzip *gunzip = CONTAINER_OF(job, struct gunzip, job);
    gunzip->busy = false;
    if (gunzip->inflated == NULL)
        gunzip_free(gunzip);
    else
        gunzip->inflated(gunzip->owner, buffer_slice(&gunzip->out),
                         gunzip->failed ? &gunzip->error : NULL);
}

struct buffer *gunzip_input(struct gunzip *gunzip)
{
    return &gunzip->arrived;
}

void gunzip_continue(struct gunzip *gunzip)
{
    if (gunzip->busy || gunzip->failed)
        return;
    if (gunzip->in.length == 0) {
        struct buffer empty = gunzip->in;
        gunzip->in = gunzip->arrived;
        gunzip->arrived = empty;
    }
    gunzip->busy = gunzip->in.length > 0 || gunzip->filled;
    if (gunzip->busy)
        work_submit(LANE_FILES, &gunzip->job, inflate_piece, on_inflated);
}

bool gunzip_is_busy(const struct gunzip *gunzip)
{
    return gunzip->busy;
}

bool gunzip_check_whole(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->whole || fail(err, ERROR_INVALID_REQUEST, "the body's gzip stream is cut off");
}
