#include "server/e2b/envelope.h"

#include <endian.h>
#include <stdint.h>

enum { FLAG_COMPRESSED = 1 };

void envelope_put(struct buffer *out, enum envelope_kind kind, struct slice payload)
{
    uint8_t flags = (uint8_t)kind;
    uint32_t length = htobe32((uint32_t)payload.length);
    buffer_append(out, &flags, sizeof flags);
    buffer_append(out, &length, sizeof length);
    buffer_add(out, payload);
}

bool envelope_peek(struct slice bytes, size_t most_bytes, struct slice *message, struct error *err)
{
    *message = (struct slice){ 0 };
    if (bytes.length < ENVELOPE_HEADER_BYTES)
        return true;

    uint8_t flags = (uint8_t)bytes.data[0];
    if (flags == FLAG_COMPRESSED)
        return fail(err, ERROR_UNSUPPORTED, "compressed messages are not supported");
    if (flags != ENVELOPE_MESSAGE)
        return fail(err, ERROR_INVALID_REQUEST,
                    "a message must start with a zero byte and its length, not with 0x%02x", flags);

    uint32_t encoded;
    memcpy(&encoded, bytes.data + 1, sizeof encoded);
    size_t length = be32toh(encoded);
    if (length > most_bytes)
        return fail(err, ERROR_TOO_LARGE,
                    "a message has %zu bytes, but the limit is %zu (max_json_bytes)", length,
                    most_bytes);
    if (length <= bytes.length - ENVELOPE_HEADER_BYTES)
        *message = (struct slice){ bytes.data + ENVELOPE_HEADER_BYTES, length };
    return true;
}
