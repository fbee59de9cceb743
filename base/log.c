#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/utf8.h"

enum { MESSAGE_BYTES = 1024, FIELD_BYTES = 400, ESCAPE_BYTES = 8 };

/* No longer than a pipe takes in one piece, so that two processes' lines never mix. */
struct line {
    char data[PIPE_BUF];
    size_t length;
};

static bool as_json;

void log_use_json(void)
{
    as_json = true;
}

bool log_is_json(void)
{
    return as_json;
}

static void put(struct line *line, const char *text)
{
    size_t length = strnlen(text, sizeof line->data - line->length);
    memcpy(line->data + line->length, text, length);
    line->length += length;
}

/* Of a character that could break the line or steer a terminal, or else -1. */
static int control_code(struct slice character)
{
    const unsigned char *bytes = (const unsigned char *)character.data;
    if (character.length == 1)
        return bytes[0] < ' ' || bytes[0] == 0x7f ? bytes[0] : -1;
    if (character.length == 2)
        return bytes[0] == 0xc2 && bytes[1] < 0xa0 ? bytes[1] : -1;
    return slice_is(character, "\u2028") ? 0x2028 : slice_is(character, "\u2029") ? 0x2029 : -1;
}

/* Writes how the start of `text` is to be shown, and returns how much of it that stands for. */
static size_t escape(struct slice text, char out[ESCAPE_BYTES])
{
    const struct slice character = { text.data, utf8_character(text) };
    int code = character.length == 0 ? 0xfffd : control_code(character);
    if (code >= 0 && !as_json) {
        snprintf(out, ESCAPE_BYTES, "\\x%02x", (unsigned char)text.data[0]);
        return 1;
    }
    if (code >= 0) {
        snprintf(out, ESCAPE_BYTES, "\\u%04x", (unsigned)code);
        return character.length > 0 ? character.length : 1;
    }
    if (as_json && (text.data[0] == '"' || text.data[0] == '\\'))
        *out++ = '\\';
    *(char *)mempcpy(out, character.data, character.length) = '\0';
    return character.length;
}

/* Cut short where the line would pass `end`. */
static void put_escaped(struct line *line, const char *text, size_t end)
{
    char shown[ESCAPE_BYTES];
    for (struct slice rest = slice_of(text); rest.length > 0 && line->length + sizeof shown < end;
         put(line, shown))
        rest = slice_from(rest, escape(rest, shown));
}

static void put_field(struct line *line, const struct log_field *field)
{
    if (field->text == NULL && field->literal == NULL)
        return;
    put(line, ",\"");
    put(line, field->name);
    put(line, field->text != NULL ? "\":\"" : "\":");
    put_escaped(line, field->text != NULL ? field->text : field->literal,
                line->length + FIELD_BYTES);
    put(line, field->text != NULL ? "\"" : "");
}

PRINTF_LIKE(2, 0)
static void log_formatted(const struct log_field *fields, const char *format, va_list args)
{
    int saved = errno;
    char message[MESSAGE_BYTES], time[CLOCK_TEXT_BYTES];
    vsnprintf(message, sizeof message, format, args);
    clock_format(clock_wall_ms(), time);

    struct line line;
    line.length = 0;
    put(&line, as_json ? "{\"time\":\"" : "");
    put(&line, time);
    put(&line, as_json ? "\"" : " ");
    for (; as_json && fields != NULL && fields->name != NULL; fields++)
        put_field(&line, fields);
    put(&line, as_json ? ",\"message\":\"" : "");
    put_escaped(&line, message, sizeof line.data - ESCAPE_BYTES);
    put(&line, as_json ? "\"}\n" : "\n");
    (void)fd_write_all(STDERR_FILENO, line.data, line.length);
    errno = saved;
}

void log_with(const struct log_field *fields, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_formatted(fields, format, args);
    va_end(args);
}

void log_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_formatted(NULL, format, args);
    va_end(args);
}

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_formatted(NULL, format, args);
    va_end(args);
    _exit(1);
}
