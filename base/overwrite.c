#include "base/overwrite.h"

/* Where the last version of the first line starts. An escape may reach other lines, so ends it. */
static size_t last_rewrite(struct slice text)
{
    size_t start = 0;
    for (size_t i = 0; i < text.length && text.data[i] != '\n' && text.data[i] != '\033'; i++)
        if (i > 0 && text.data[i - 1] == '\r' && text.data[i] != '\r')
            start = i;
    return start;
}

struct slice overwrite_next(struct slice *text, bool *returned, bool *erases)
{
    *erases = *returned && text->data[0] != '\r' && text->data[0] != '\n';
    if (*erases)
        *text = slice_from(*text, last_rewrite(*text));
    const char *found = memchr(text->data, '\r', text->length);
    struct slice piece = { text->data,
                           found != NULL ? (size_t)(found - text->data) : text->length };
    while (piece.length < text->length && text->data[piece.length] == '\r')
        piece.length++;
    *returned = found != NULL;
    *text = slice_from(*text, piece.length);
    return piece;
}

static const char UP[] = "\033[A";

bool overwrite_moves_up(struct slice text)
{
    const char *newline = memrchr(text.data, '\n', text.length);
    struct slice line = slice_from(text, newline != NULL ? (size_t)(newline - text.data) : 0);
    return memmem(line.data, line.length, UP, strlen(UP)) != NULL;
}

static size_t lines_up_at_end(struct slice text)
{
    const struct slice up = slice_of(UP);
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
        lines += lines_up_at_end(text);
        newline = memrchr(text.data, '\n', text.length);
    }
    buffer_truncate(buffer, newline != NULL ? (size_t)(newline - text.data) + 1 : 0);
    return newline != NULL;
}
