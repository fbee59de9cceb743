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

bool overwrite_erase(struct buffer *buffer)
{
    struct slice text = buffer_slice(buffer);
    const char *newline = memrchr(text.data, '\n', text.length);
    buffer_truncate(buffer, newline != NULL ? (size_t)(newline - text.data) + 1 : 0);
    return newline != NULL;
}
