#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum { MESSAGE_BYTES = 1024, ESCAPE_BYTES = 4 };

PRINTF_LIKE(1, 0) static void log_formatted(const char *format, va_list args)
{
    int saved = errno;
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, args);

    char line[CLOCK_TEXT_BYTES + ESCAPE_BYTES * MESSAGE_BYTES];
    clock_format(clock_wall_ms(), line);
    size_t length = strlen(line);
    line[length++] = ' ';
    for (const unsigned char *at = (unsigned char *)message; *at != '\0'; at++) {
        if (*at < ' ' || *at == 0x7f)
            length += (size_t)snprintf(line + length, ESCAPE_BYTES + 1, "\\x%02x", *at);
        else
            line[length++] = (char)*at;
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
