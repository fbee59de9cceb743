/* A chunked body, which must be read the same whole as byte by byte. */
#include <sys/param.h>

#include "server/egress/chunks.h"
#include "tests/fuzz/fuzz.h"

static struct buffer read_in_steps(struct slice input, size_t step)
{
    struct chunks chunks = chunks_begin(-1);
    struct buffer found = { 0 };
    size_t at = 0;
    for (size_t come = 0; come < input.length;) {
        come = MIN(come + step, input.length);
        bool is_data;
        for (size_t length = 1; length > 0; at += length) {
            length = chunks_next(&chunks, (struct slice){ input.data + at, come - at }, &is_data);
            require(length <= come - at);
            buffer_append(&found, input.data + at, is_data ? length : 0);
        }
    }
    require(!chunks.ended || (at >= 5 && memcmp(input.data + at - 5, "0\r\n\r\n", 5) == 0));
    buffer_printf(&found, " %zu %d %d", at, chunks.ended, chunks.broken);
    return found;
}

static void fuzz(struct slice input)
{
    OWNED_BUFFER whole = read_in_steps(input, input.length);
    OWNED_BUFFER pieces = read_in_steps(input, 1);
    require(slice_equal(buffer_slice(&whole), buffer_slice(&pieces)));
}
