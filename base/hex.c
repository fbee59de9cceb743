#include "base/hex.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"

static void random_bytes(void *out, size_t length)
{
    if (getentropy(out, length) < 0)
        die("cannot get random bytes: %m");
}

void random_hex(char *out, size_t digits)
{
    unsigned char bytes[32];
    char text[2 * sizeof bytes + 1];
    if (digits >= sizeof text)
        die("too many random digits were asked for");
    random_bytes(bytes, sizeof bytes);
    hex_encode(text, bytes, sizeof bytes);
    memcpy(out, text, digits);
    out[digits] = '\0';
}

bool hex_is_id(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

void hex_encode(char *out, const void *data, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = data;
    for (size_t i = 0; i < length; i++) {
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    *out = '\0';
}

int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if ((digit >= 'a' && digit <= 'f') || (digit >= 'A' && digit <= 'F'))
        return (digit | 0x20) - 'a' + 10;
    return -1;
}
