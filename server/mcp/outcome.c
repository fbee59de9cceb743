#include "server/mcp/outcome.h"

#include <sys/param.h>

#include "server/mcp/image.h"
#include "server/session/advice.h"

enum { MOST_LINKS = 20 };

static void end_line(struct buffer *text)
{
    if (text->length > 0 && text->data[text->length - 1] != '\n')
        buffer_puts(text, "\n");
}

static struct slice find_part(const struct display *display, const char *mime_type)
{
    struct display_part part;
    for (struct slice rest = buffer_slice(&display->parts); display_next_part(&rest, &part);)
        if (slice_is(part.mime_type, mime_type))
            return part.body;
    return slice_of("");
}

static void add_display(struct call *call, const struct display *display, struct buffer *out)
{
    static const char *const image_types[] = { "image/png", "image/jpeg", "image/gif",
                                               "image/webp" };
    size_t most_chars = call->execution->request.max_output_chars;
    end_line(out);
    for (size_t i = 0; i < LENGTH(image_types); i++) {
        struct slice image = find_part(display, image_types[i]);
        if (image.length == 0)
            continue;
        if (call_attach_image(call, image))
            buffer_printf(out, "[image %zu]\n", json_array_size(call->attachments));
        else
            buffer_printf(
                out,
                "[An image was left out: it is damaged, over %d pixels on a side, or too "
                "much for one result. Show fewer or smaller ones, or save it and use read_file.]\n",
                IMAGE_MOST_PIXELS);
        return;
    }

    /* The plain text of a Markdown object is only the name of its class. */
    struct text markdown = { 0 };
    text_set(&markdown, (struct clipped){ find_part(display, "text/markdown"), 0, slice_of("") },
             call->execution->transcript.keep_bytes);
    text_excerpt(markdown.head.length > 0 ? &markdown : &display->plain, most_chars, out);
    text_drop(&markdown);
    end_line(out);
}

/* Everything in the order that it happened, under one cap. */
static void add_output(struct call *call)
{
    const struct transcript *transcript = &call->execution->transcript;
    struct text all = { .cut_chars = excerpt_add_cut(transcript->streams[TEXT_STDOUT].cut_chars,
                                                     transcript->streams[TEXT_STDERR].cut_chars) };
    struct buffer *part = &all.head;
    list_for_each (entry, &transcript->entries, struct transcript_entry, node) {
        part = entry->in_tail ? &all.tail : part;
        if (entry->is_text)
            buffer_add(part, buffer_slice(&entry->text));
        else
            add_display(call, &entry->display, part);
    }
    bool cut = text_excerpt(&all, call->execution->request.max_output_chars, &call->text);
    text_drop(&all);
    end_line(&call->text);
    if (cut)
        buffer_puts(
            &call->text,
            "[The output was cut. Ask for less, or write it to a file and read that in parts.]\n");
}

static void add_error(struct call *call)
{
    const struct execution *execution = call->execution;
    const struct text *error = execution->error;
    OWNED_BUFFER message = { 0 };
    OWNED_BUFFER traceback = { 0 };
    text_excerpt(&error[ERROR_MESSAGE], MAX(execution->request.max_output_chars, KIB), &message);
    text_excerpt(&error[ERROR_TRACEBACK], MAX(execution->request.max_output_chars, KIB),
                 &traceback);
    buffer_add(&call->text, buffer_slice(&traceback));
    end_line(&call->text);

    /* Python's traceback ends in its own message, but lacks whatever the server has put there. */
    if (message.length < KIB &&
        strstr(buffer_slice(&traceback).data, buffer_slice(&message).data) == NULL)
        buffer_printf(&call->text, "%s\n", buffer_slice(&message).data);
}

static void add_news(struct call *call)
{
    const struct execution *execution = call->execution;
    const char *fate = advice_on_variables(execution);
    if (fate != NULL)
        buffer_printf(&call->text, "[Note: %s.]\n", fate);
    if (execution->lost.length > 0)
        buffer_printf(&call->text, "[lost_variables, to be made again: %s]\n",
                      execution->lost.data);
}

static void add_refusals(struct call *call)
{
    json_t *hosts = json_array();
    for (struct slice rest = buffer_slice(&call->execution->denied); rest.length > 0;) {
        struct slice host = slice_split(&rest, ' ');
        json_array_append_new(hosts, json_stringn(host.data, host.length));
    }
    json_object_set_new(call->facts, "network_denied", hosts);
    buffer_puts(&call->text, "[");
    advice_put_network(call->execution, &call->text);
    buffer_puts(&call->text, " You cannot allow a host yourself, and there is no other way out. "
                             "If you need it, tell the user which and why, and wait.]\n");
}

static void add_artifacts(struct call *call)
{
    const struct execution *execution = call->execution;
    size_t count = 0;
    for (const struct artifact *artifact = execution->artifacts;
         artifact < execution->artifacts + execution->artifact_count; artifact++) {
        if (artifact->change == CHANGE_DELETED || count++ >= MOST_LINKS)
            continue;
        buffer_puts(&call->text, count == 1 ? "Files written:\n" : "");
        call_attach_link(call, artifact->path, artifact->size);
    }
    if (count > MOST_LINKS)
        buffer_puts(&call->text, "...and more; see list_files.\n");
}

void outcome_of_run(struct call *call)
{
    const struct execution *execution = call->execution;
    call->failed = execution->status != STATUS_OK;
    add_output(call);
    if (call->failed)
        add_error(call);
    else if (call->text.length == 0)
        buffer_puts(&call->text, "Done, with no output.\n");
    if (execution->request.kind == EXECUTION_CELL)
        add_news(call);
    if (execution->denied.length > 0)
        add_refusals(call);
    add_artifacts(call);

    json_object_update_new(
        call->facts,
        json_pack("{s:s, s:s, s:s, s:o*}", "execution", execution->id, "status",
                  verdict_status_name(execution->status), "kernel_state",
                  verdict_fate_name(execution->fate), "exit_code",
                  execution->exit_code >= 0 ? json_integer(execution->exit_code) : NULL));
}

void outcome_of_search(struct call *call)
{
    enum execution_status status = call->execution->status;
    add_output(call);
    call->failed = status != STATUS_OK;
    if (call->failed && status != STATUS_ERROR)
        buffer_puts(&call->text, "The search did not finish; narrow it with `path` or `glob`, or "
                                 "simplify `pattern`.\n");
}
