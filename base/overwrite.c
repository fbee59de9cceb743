#include "base/overwrite.h"

struct slice overwrite_next(struct slice *text, bool *returned, bool *erases)
{
    *erases = *returned && text->data[0] != '\r' && text->data[0] != '\n';
    const char *found = memchr(text->data, '\r', text->length);
    struct slice piece = { text->data,
                           found != NULL ? (size_t)(found - text->data) : text->length };
    while (piece.length < text->length && text->data[piece.length] == '\r')
        piece.length++;
    *returned = found != NULL;
    *text = slice_from(*text, piece.length);
    return piece;
}

size_t overwrite_lines_up(struct slice text)
{
    const struct slice up = slice_of("\033[A");
    size_t count = 0;
    while (text.length > 0 && text.data[text.length - 1] == '\r')
        text.length--;
    for (; text.length >= up.length && slice_equal(slice_from(text, text.length - up.length), up);
         count++)
        text.length -= up.length;
    return count;
}

bool overwrite_erase(struct buffer *buffer)
{
    struct slice text = buffer_slice(buffer);
    const char *newline = text.data + text.length;
    for (size_t lines = 1; lines > 0 && newline != NULL; lines--) {
        text.length = (size_t)(newline - text.data);
        lines += overwrite_lines_up(text);
        newline = memrchr(text.data, '\n', text.length);
    }
    buffer_truncate(buffer, newline != NULL ? (size_t)(newline - text.data) + 1 : 0);
    return newline != NULL;
}
