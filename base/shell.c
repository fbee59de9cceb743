#include "base/shell.h"

void shell_add_word(struct buffer *line, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/.,:@%";
    bool quoted = word[0] == '\0' || word[strspn(word, plain)] != '\0';
    buffer_puts(line, line->length > 0 ? " " : "");
    buffer_puts(line, quoted ? "'" : "");
    for (struct slice rest = slice_of(word); rest.length > 0;) {
        bool has_quote = slice_has(rest, '\'');
        buffer_add(line, slice_split(&rest, '\''));
        buffer_puts(line, has_quote ? "'\\''" : "");
    }
    buffer_puts(line, quoted ? "'" : "");
}
