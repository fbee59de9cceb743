/* A transcript as plain text and as nbformat outputs, cut to a number of characters. */
#include "server/json/text.h"
#include "server/output/transcript.h"

void transcript_render_text(enum text_stream which, struct slice text, struct buffer *out)
{
    buffer_printf(out, "{\"output_type\":\"stream\",\"name\":\"%s\",\"text\":",
                  which == TEXT_STDOUT ? "stdout" : "stderr");
    jtext_quote(out, text);
    buffer_puts(out, "}");
}

void transcript_render_error(struct buffer *out, struct slice name, struct slice message,
                             struct slice traceback)
{
    jtext_put(out, "\"ename\":", name);
    jtext_put(out, ",\"evalue\":", message);
    jtext_put(out, ",\"traceback\":[", slice_split(&traceback, '\n'));
    while (traceback.length > 0)
        jtext_put(out, ",", slice_split(&traceback, '\n'));
    buffer_puts(out, "]");
}

static uint64_t count_chars(const struct list *part)
{
    uint64_t count = 0;
    list_for_each (entry, part, struct transcript_entry, in_stream)
        count += utf8_count(buffer_slice(&entry->text));
    return count;
}

static void separate(struct buffer *outputs)
{
    buffer_puts(outputs, outputs->length > 0 ? "," : "");
}

/* Makes one output of all that a stream has gained since `written[which]`. */
static void close_stream_output(struct rendered *out, enum text_stream which, size_t *written)
{
    struct slice fresh = slice_from(buffer_slice(&out->streams[which]), written[which]);
    if (fresh.length == 0)
        return;
    separate(&out->outputs);
    transcript_render_text(which, fresh, &out->outputs);
    written[which] += fresh.length;
}

void transcript_render(const struct transcript *transcript, uint64_t execution_count,
                       size_t most_chars, struct rendered *out)
{
    struct excerpt excerpts[TEXT_STREAM_COUNT];
    size_t written[TEXT_STREAM_COUNT] = { 0 };
    *out = (struct rendered){ .truncated = transcript->dropped_displays > 0 };
    for (int i = 0; i < TEXT_STREAM_COUNT; i++) {
        const struct stream_record *stream = &transcript->streams[i];
        excerpts[i] = excerpt_plan(count_chars(&stream->head), stream->cut_chars,
                                   count_chars(&stream->tail), most_chars);
        out->truncated |= excerpt_cuts(&excerpts[i]);
        if (list_empty(&stream->head))
            excerpt_pass(&excerpts[i], slice_of(""), &out->streams[i]);
    }

    enum text_stream open = TEXT_STDOUT;
    list_for_each (entry, &transcript->entries, struct transcript_entry, node) {
        if (!entry->is_text) {
            close_stream_output(out, open, written);
            separate(&out->outputs);
            out->truncated |=
                display_render(&entry->display, execution_count, most_chars, &out->outputs);
            continue;
        }
        struct buffer *text = &out->streams[entry->which];
        excerpt_pass(&excerpts[entry->which], buffer_slice(&entry->text), text);
        if (entry->which != open && text->length > written[entry->which]) {
            close_stream_output(out, open, written);
            open = entry->which;
        }
    }
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        close_stream_output(out, (open + i) % TEXT_STREAM_COUNT, written);
}

void rendered_drop(struct rendered *rendered)
{
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        buffer_drop(&rendered->streams[i]);
    buffer_drop(&rendered->outputs);
}
