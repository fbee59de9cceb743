#include "server/output/excerpt.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/utf8.h"

#define MARKER "\n[... %" PRIu64 " characters cut ...]\n"
#define MOST_CUT (UINT64_C(1) << 48)

/* At least the marker's length with any number below MOST_CUT and a text's own size. */
enum { MARKER_CHARS = 44 };

uint64_t excerpt_add_cut(uint64_t cut_chars, uint64_t more)
{
    return MIN(cut_chars + MIN(more, MOST_CUT), MOST_CUT);
}

void excerpt_mark(struct buffer *out, uint64_t cut_chars)
{
    buffer_printf(out, MARKER, cut_chars);
}

struct excerpt excerpt_plan(uint64_t head_chars, uint64_t cut_chars, uint64_t tail_chars,
                            size_t most_chars)
{
    uint64_t total = head_chars + cut_chars + tail_chars;
    struct excerpt excerpt = { head_chars, cut_chars, .head_end = total, .tail_start = total };
    if (cut_chars == 0 && total <= most_chars)
        return excerpt;

    uint64_t room = most_chars / 2 >= MARKER_CHARS ? most_chars - MARKER_CHARS : most_chars;
    excerpt.head_end = MIN(room - room / 2, cut_chars > 0 ? head_chars : total);
    excerpt.tail_start = total - MIN(room / 2, cut_chars > 0 ? tail_chars : total);
    return excerpt;
}

void excerpt_pass(struct excerpt *excerpt, struct slice piece, struct buffer *out)
{
    if (!excerpt_cuts(excerpt)) {
        buffer_add(out, piece);
        return;
    }
    uint64_t start = excerpt->position;
    uint64_t end = start + utf8_count(piece);
    excerpt->position =
        end + (start <= excerpt->head_chars && end >= excerpt->head_chars ? excerpt->cut_chars : 0);

    if (start < excerpt->head_end)
        buffer_add(out, utf8_first(piece, excerpt->head_end - start));
    if (end >= excerpt->head_end && !excerpt->marked) {
        excerpt_mark(out, excerpt->tail_start - excerpt->head_end);
        excerpt->marked = true;
    }
    if (end > excerpt->tail_start)
        buffer_add(out, utf8_last(piece, end - excerpt->tail_start));
}

void text_set(struct text *text, struct clipped source, size_t keep_bytes)
{
    text_drop(text);
    struct slice end = source.tail;
    if (end.length == 0 && source.cut_chars == 0 && source.head.length > keep_bytes) {
        end = slice_from(source.head, utf8_boundary(source.head, keep_bytes));
        source.head.length -= end.length;
    }

    struct slice head = { source.head.data,
                          utf8_boundary(source.head, MIN(source.head.length, keep_bytes)) };
    struct slice tail =
        slice_from(end, utf8_boundary(end, end.length - MIN(end.length, keep_bytes)));
    utf8_repair(&text->head, head, NULL);
    utf8_repair(&text->tail, tail, NULL);
    text->cut_chars =
        excerpt_add_cut(utf8_count(slice_from(source.head, head.length)) +
                            utf8_count((struct slice){ end.data, end.length - tail.length }),
                        source.cut_chars);
}

void text_drop(struct text *text)
{
    buffer_drop(&text->head);
    buffer_drop(&text->tail);
    text->cut_chars = 0;
}

bool text_excerpt(const struct text *text, size_t most_chars, struct buffer *out)
{
    struct slice head = buffer_slice(&text->head);
    struct slice tail = buffer_slice(&text->tail);
    struct excerpt excerpt =
        excerpt_plan(utf8_count(head), text->cut_chars, utf8_count(tail), most_chars);
    excerpt_pass(&excerpt, head, out);
    excerpt_pass(&excerpt, tail, out);
    return excerpt_cuts(&excerpt);
}
