#include "server/json/base64.h"

#include <nettle/base64.h>

void base64_append(struct buffer *out, struct slice bytes)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    base64_encode_raw(buffer_reserve(out, length), bytes.length, (const uint8_t *)bytes.data);
    buffer_commit(out, length);
}

bool base64_is_valid(struct slice text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = strspn(text.data, digits);
    size_t padding = strspn(text.data + length, "=");
    return text.length % 4 == 0 && padding <= 2 && length + padding == text.length;
}
