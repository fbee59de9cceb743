#include "server/mcp/image.h"

#include <nettle/base64.h>
#include <string.h>

#include "server/json/base64.h"

const char *image_type(struct slice start)
{
    const char *at = start.data;
    return start.length < IMAGE_START_BYTES                               ? NULL
           : memcmp(at, "\x89PNG\r\n\x1a\n", 8) == 0                      ? "image/png"
           : memcmp(at, "\xff\xd8\xff", 3) == 0                           ? "image/jpeg"
           : memcmp(at, "GIF87a", 6) == 0 || memcmp(at, "GIF89a", 6) == 0 ? "image/gif"
           : memcmp(at, "RIFF", 4) == 0 && memcmp(at + 8, "WEBP", 4) == 0 ? "image/webp"
                                                                          : NULL;
}

static bool side_fits(const uint8_t *big_endian)
{
    return big_endian[0] == 0 && big_endian[1] == 0 &&
           (big_endian[2] << 8 | big_endian[3]) <= IMAGE_MOST_PIXELS;
}

const char *image_check(struct slice base64, struct buffer *out)
{
    enum { START_DIGITS = IMAGE_START_BYTES / 3 * 4, PNG_WIDTH_AT = 16, PNG_HEIGHT_AT = 20 };
    while (base64.length > 0)
        buffer_add(out, slice_split(&base64, '\n'));

    struct base64_decode_ctx decoder;
    uint8_t start[BASE64_DECODE_LENGTH(START_DIGITS)];
    size_t length = sizeof start;
    base64_decode_init(&decoder);
    if (out->length < START_DIGITS || !base64_is_valid(buffer_slice(out)) ||
        !base64_decode_update(&decoder, &length, start, START_DIGITS, out->data))
        return NULL;

    /* Charts are PNG, and one with many panels easily grows that tall. */
    const char *type = image_type((struct slice){ (const char *)start, length });
    bool too_large = type != NULL && strcmp(type, "image/png") == 0 &&
                     !(side_fits(start + PNG_WIDTH_AT) && side_fits(start + PNG_HEIGHT_AT));
    return too_large ? NULL : type;
}
