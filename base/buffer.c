#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

/* Moves the bytes to the start of the allocation. */
static void compact(struct buffer *buffer)
{
    if (buffer->data == NULL || buffer->consumed == 0)
        return;
    buffer->data = memmove(buffer->data - buffer->consumed, buffer->data, buffer->length + 1);
    buffer->capacity += buffer->consumed;
    buffer->consumed = 0;
}

char *buffer_reserve(struct buffer *buffer, size_t length)
{
    size_t needed = buffer->length + length + 1;
    if (buffer->data == NULL || needed > buffer->capacity) {
        compact(buffer);
        /* Slack in proportion to what was just moved keeps a queue's cost linear. */
        size_t wanted = MAX(needed + buffer->length / 2, 64);
        if (buffer->data == NULL || wanted > buffer->capacity) {
            buffer->data = xreallocarray(buffer->data, wanted, 1);
            buffer->data[buffer->length] = '\0';
            buffer->capacity = wanted;
        }
    }
    return buffer->data + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t length)
{
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    if (length == 0)
        return;
    memcpy(buffer_reserve(buffer, length), data, length);
    buffer_commit(buffer, length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length <= 0)
        return;

    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, (size_t)length), (size_t)length + 1, format, args);
    va_end(args);
    buffer_commit(buffer, (size_t)length);
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    if (length == 0)
        return;
    buffer->data += length;
    buffer->length -= length;
    buffer->capacity -= length;
    buffer->consumed += length;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

void buffer_drop(struct buffer *buffer)
{
    if (buffer->data != NULL)
        free(buffer->data - buffer->consumed);
    *buffer = (struct buffer){ 0 };
}

char *buffer_take(struct buffer *buffer)
{
    compact(buffer);
    char *data = buffer->data != NULL ? buffer->data : xstrdup("");
    *buffer = (struct buffer){ 0 };
    return data;
}

struct slice slice_split(struct slice *rest, char separator)
{
    const char *end = rest->length > 0 ? memchr(rest->data, separator, rest->length) : NULL;
    struct slice first = { rest->data, end != NULL ? (size_t)(end - rest->data) : rest->length };
    *rest = slice_from(*rest, first.length + (end != NULL));
    return first;
}

bool slice_next_item(struct slice *rest, const char *separators, struct slice *item)
{
    while (rest->length > 0 && slice_has(slice_of(separators), rest->data[0]))
        *rest = slice_from(*rest, 1);
    *item = (struct slice){ rest->data, 0 };
    while (item->length < rest->length &&
           !slice_has(slice_of(separators), item->data[item->length]))
        item->length++;
    *rest = slice_from(*rest, item->length);
    return item->length > 0;
}

struct slice slice_trim(struct slice text)
{
    while (text.length > 0 && slice_has(slice_of(" \t"), text.data[0]))
        text = slice_from(text, 1);
    while (text.length > 0 && slice_has(slice_of(" \t"), text.data[text.length - 1]))
        text.length--;
    return text;
}

bool slice_is_word(struct slice text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.data, word, text.length) == 0;
}

bool slice_has_word(struct slice words, char separator, struct slice word)
{
    while (words.length > 0)
        if (slice_equal(slice_split(&words, separator), word))
            return true;
    return false;
}
