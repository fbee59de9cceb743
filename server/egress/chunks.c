#include "server/egress/chunks.h"

#include <sys/param.h>

#include "base/hex.h"

enum { SIZE_MAX_DIGITS = 15 };

struct chunks chunks_begin(int64_t body_bytes)
{
    return (struct chunks){ .chunked = body_bytes < 0,
                            .data_bytes = (uint64_t)MAX(body_bytes, 0),
                            .ended = body_bytes == 0 };
}

/* Whether all of it is there. */
static bool expect(struct chunks *chunks, struct slice bytes, const char *text)
{
    chunks->broken = memcmp(bytes.data, text, MIN(bytes.length, strlen(text))) != 0;
    return !chunks->broken && bytes.length >= strlen(text);
}

static size_t take_size(struct chunks *chunks, struct slice bytes)
{
    size_t digits = 0;
    uint64_t size = 0;
    for (; digits < MIN(bytes.length, SIZE_MAX_DIGITS) && hex_value(bytes.data[digits]) >= 0;
         digits++)
        size = size * 16 + (unsigned)hex_value(bytes.data[digits]);
    const char *ending = size > 0 ? "\r\n" : "\r\n\r\n";
    chunks->broken = digits == 0;
    if (chunks->broken || !expect(chunks, slice_from(bytes, digits), ending))
        return 0;
    chunks->data_bytes = size;
    chunks->in_chunk = size > 0;
    chunks->ended = size == 0;
    return digits + strlen(ending);
}

size_t chunks_next(struct chunks *chunks, struct slice bytes, bool *is_data)
{
    *is_data = chunks->data_bytes > 0;
    if (chunks->ended || chunks->broken || bytes.length == 0)
        return 0;
    if (*is_data) {
        size_t count = MIN(bytes.length, chunks->data_bytes);
        chunks->data_bytes -= count;
        chunks->ended = !chunks->chunked && chunks->data_bytes == 0;
        return count;
    }
    if (!chunks->in_chunk)
        return take_size(chunks, bytes);
    chunks->in_chunk = !expect(chunks, bytes, "\r\n");
    return chunks->in_chunk ? 0 : 2;
}
