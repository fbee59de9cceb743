/* The tools that run something in the sandbox, and how an execution reads to a model. */
#include <sys/param.h>

#include "base/shell.h"
#include "server/limits.h"
#include "server/mcp/call.h"

enum { MOST_LINKS = 50, SEARCH_TIMEOUT_S = 30 };

static void end_line(struct buffer *text)
{
    if (text->length > 0 && text->data[text->length - 1] != '\n')
        buffer_puts(text, "\n");
}

static struct slice find_part(const struct display *display, const char *mime_type)
{
    for (struct wire parts = { .rest = buffer_slice(&display->parts) }; wire_has_more(&parts);) {
        bool wanted = slice_is(wire_bytes(&parts), mime_type);
        wire_number(&parts);
        struct slice body = wire_bytes(&parts);
        if (wanted)
            return body;
    }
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
        if (call_attach_image(call, image_types[i], image))
            buffer_printf(out, "[image %zu]\n", json_array_size(call->attachments));
        else
            buffer_puts(
                out,
                "[an image was left out: show fewer or smaller ones, or save them as files]\n");
        return;
    }

    /* The plain text of a Markdown object is only the name of its class. */
    struct slice markdown = find_part(display, "text/markdown");
    if (markdown.length > 0)
        utf8_repair(out, (struct slice){ markdown.data, MIN(markdown.length, most_chars) }, NULL);
    else
        text_excerpt(&display->plain, most_chars, out);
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

    /* Python's traceback ends in its own message, but not in one of ours. */
    if (execution->status != STATUS_ERROR &&
        strstr(buffer_slice(&traceback).data, buffer_slice(&message).data) == NULL)
        buffer_printf(&call->text, "%s\n", buffer_slice(&message).data);
}

static void add_news(struct call *call)
{
    const struct execution *execution = call->execution;
    if (execution->fate == FATE_RESET && !execution_died(execution))
        buffer_puts(&call->text, "[The kernel had been reset: earlier variables and imports are "
                                 "gone, and files remain.]\n");
    if (execution->lost.length > 0)
        buffer_printf(&call->text, "[lost_variables, to be made again: %s]\n",
                      execution->lost.data);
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

static void compose_run(struct call *call)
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
    add_artifacts(call);

    json_object_update_new(
        call->facts,
        json_pack("{s:s, s:s, s:s, s:o*}", "execution", execution->id, "status",
                  verdict_status_name(execution->status), "kernel_state",
                  verdict_fate_name(execution->fate), "exit_code",
                  execution->exit_code >= 0 ? json_integer(execution->exit_code) : NULL));
}

static void compose_search(struct call *call)
{
    enum { GREP_FOUND_NOTHING = 1 };
    const struct execution *execution = call->execution;
    add_output(call);
    call->failed = execution->status != STATUS_OK && execution->exit_code != GREP_FOUND_NOTHING;
    if (call->failed)
        buffer_puts(&call->text,
                    execution->status == STATUS_ERROR
                        ? "The search failed; check `pattern` and `path`.\n"
                        : "The search did not finish; narrow it with `path` or `glob`.\n");
    else if (call->text.length == 0)
        buffer_puts(&call->text, "No line matches.\n");
}

static void on_run(struct execution *execution)
{
    call_finish(execution->request.context, compose_run);
}

static void on_searched(struct execution *execution)
{
    call_finish(execution->request.context, compose_search);
}

/* The reference that `done` is given becomes the call's. */
static void start(struct call *call, const struct fields *arguments, struct execution_request order)
{
    order.max_output_chars = (size_t)limits.output_chars;
    order.account = budget_account(call->session->tenant);
    order.context = call;
    if (fields_number(arguments, "timeout_s", 0, limits.max_timeout_s, &order.timeout_s)) {
        order.timeout_s = order.timeout_s > 0 ? order.timeout_s : limits.max_timeout_s;
        call->execution = session_execute(call->session, &order, arguments->err);
    }
    if (call->execution == NULL)
        call_fail(call, arguments->err);
}

void run_python(struct call *call, const struct fields *arguments)
{
    const char *code;
    if (call_need_text(arguments, "code", &code))
        start(call, arguments,
              (struct execution_request){
                  .code = slice_of(code), .timeout_s = limits.timeout_s, .done = on_run });
    else
        call_fail(call, arguments->err);
}

static void start_shell(struct call *call, const struct fields *arguments, const char *command,
                        double timeout_s, void (*done)(struct execution *execution))
{
    OWNED_JSON argv = json_pack("[s, s, s]", "bash", "-c", command);
    if (strlen(command) > ARGUMENT_MAX_BYTES) {
        error_set(arguments->err, ERROR_TOO_LARGE,
                  "the command is too long; put it in a file with write_file, and run that");
        call_fail(call, arguments->err);
        return;
    }
    start(call, arguments,
          (struct execution_request){ .kind = EXECUTION_COMMAND,
                                      .code = slice_of(command),
                                      .argv = argv,
                                      .input = slice_of(""),
                                      .timeout_s = timeout_s,
                                      .done = done });
}

void run_command(struct call *call, const struct fields *arguments)
{
    const char *command;
    if (call_need_text(arguments, "command", &command))
        start_shell(call, arguments, command, limits.timeout_s, on_run);
    else
        call_fail(call, arguments->err);
}

/* In the sandbox, where a pattern that takes for ever costs only its own session. */
void run_search(struct call *call, const struct fields *arguments)
{
    const char *pattern;
    const char *path = "";
    const char *glob = "";
    if (!call_need_text(arguments, "pattern", &pattern) || !fields_text(arguments, "path", &path) ||
        !fields_text(arguments, "glob", &glob)) {
        call_fail(call, arguments->err);
        return;
    }

    /* grep matches a glob against names alone. With (*ANYCRLF), $ also comes before a CR. */
    OWNED_STRING include = xasprintf("--include=%s", glob[0] == '\0'                ? "*"
                                                     : strncmp(glob, "**/", 3) == 0 ? glob + 3
                                                                                    : glob);
    OWNED_STRING regexp = xasprintf("--regexp=(*ANYCRLF)%s", pattern);
    OWNED_BUFFER line = { 0 };
    buffer_puts(&line, "grep -rnHIP --exclude-dir=.git");
    shell_add_word(&line, include);
    shell_add_word(&line, regexp);
    shell_add_word(&line, "--");
    if (path[0] != '\0')
        shell_add_word(&line, path);
    start_shell(call, arguments, line.data, MIN(SEARCH_TIMEOUT_S, limits.max_timeout_s),
                on_searched);
}
