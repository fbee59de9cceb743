#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/utf8.h"

enum { MESSAGE_BYTES = 1024, ESCAPE_BYTES = 4 };

/* The length of the first character, or 0 if it could break the line or steer a terminal. */
static size_t printable_length(struct slice text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    struct slice character = { text.data, utf8_character(text) };
    bool control = bytes[0] < ' ' || bytes[0] == 0x7f ||
                   (character.length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);
    return control || slice_is(character, "\u2028") || slice_is(character, "\u2029")
               ? 0
               : character.length;
}

PRINTF_LIKE(1, 0) static void log_formatted(const char *format, va_list args)
{
    int saved = errno;
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, args);

    char line[CLOCK_TEXT_BYTES + ESCAPE_BYTES * MESSAGE_BYTES];
    clock_format(clock_wall_ms(), line);
    size_t length = strlen(line);
    line[length++] = ' ';
    for (struct slice rest = slice_of(message); rest.length > 0;) {
        size_t plain = printable_length(rest);
        memcpy(line + length, rest.data, plain);
        length += plain > 0 ? plain
                            : (size_t)snprintf(line + length, ESCAPE_BYTES + 1, "\\x%02x",
                                               (unsigned char)rest.data[0]);
        rest = slice_from(rest, plain > 0 ? plain : 1);
    }
    line[length++] = '\n';
    (void)fd_write_all(STDERR_FILENO, line, length);
    errno = saved;
}

void log_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_formatted(format, args);
    va_end(args);
}

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_formatted(format, args);
    va_end(args);
    _exit(1);
}
