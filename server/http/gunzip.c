#include "server/http/gunzip.h"

#include <zlib.h>

#include "base/log.h"

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct gunzip {
    z_stream stream;
    bool whole, has_more;
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = xcalloc(1, sizeof *gunzip);
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK)
        die("cannot start zlib");
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip != NULL)
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool gunzip_run(struct gunzip *gunzip, struct buffer *in, struct buffer *out, size_t most,
                struct error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = (Bytef *)in->data;
    stream->avail_in = (uInt)in->length;
    stream->next_out = (Bytef *)buffer_reserve(out, most);
    stream->avail_out = (uInt)most;
    do {
        /* Streams that follow each other are one file. */
        if (gunzip->whole && stream->avail_in > 0)
            inflateReset(stream);
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return fail(err, ERROR_INVALID_REQUEST, "the body is not valid gzip: %s",
                        stream->msg != NULL ? stream->msg : zError(status));
        gunzip->whole = status == Z_STREAM_END;
    } while (gunzip->whole && stream->avail_in > 0 && stream->avail_out > 0);

    gunzip->has_more = stream->avail_out == 0;
    buffer_consume(in, in->length - stream->avail_in);
    buffer_commit(out, most - stream->avail_out);
    return true;
}

bool gunzip_has_more(const struct gunzip *gunzip)
{
    return gunzip->has_more;
}

bool gunzip_check_whole(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->whole || fail(err, ERROR_INVALID_REQUEST, "the body's gzip stream is cut off");
}
