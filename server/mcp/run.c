/* The tools that run something in the sandbox, and how an execution reads to a model. */
#include <sys/param.h>

#include "base/shell.h"
#include "sandbox/paths.h"
#include "server/limits/limits.h"
#include "server/mcp/call.h"
#include "server/mcp/image.h"
#include "server/session/advice.h"
#include "server/session/packages.h"

enum { MOST_LINKS = 20, SEARCH_TIMEOUT_S = 30 };

/* TypeScript clients give up at 60 s, and a model then learns nothing of what happened. */
enum { USUAL_TIMEOUT_S = 50 };

extern const struct slice mcp_search_program; /* search.py, by way of embed.py. */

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
    if (execution->fate == FATE_RESET && !execution_died(execution))
        buffer_puts(&call->text, "[The kernel had been reset: earlier variables and imports are "
                                 "gone, and files remain.]\n");
    if (execution->fate == FATE_ROLLED_BACK && !execution_died(execution))
        buffer_puts(&call->text, "[The kernel had been lost, and the variables were rolled back to "
                                 "before the last cell that it ran.]\n");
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

static void compose_search(struct call *call)
{
    enum execution_status status = call->execution->status;
    add_output(call);
    call->failed = status != STATUS_OK;
    if (call->failed && status != STATUS_ERROR)
        buffer_puts(&call->text, "The search did not finish; narrow it with `path` or `glob`, or "
                                 "simplify `pattern`.\n");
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
    order.account = call->charge.account;
    order.by = call->by;
    order.context = call;
    order.timeout_s = MIN(order.timeout_s, limits.timeout_s);
    budget_set(&call->charge, 0); /* An execution has its own. */
    if (fields_number(arguments, "timeout_s", 0, limits.max_timeout_s, &order.timeout_s)) {
        order.timeout_s = order.timeout_s > 0 ? order.timeout_s : limits.max_timeout_s;
        call->execution = order.kind == EXECUTION_PACKAGES
                              ? packages_install(call->session, arguments, order)
                              : session_execute(call->session, &order, arguments->err);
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
                  .code = slice_of(code), .timeout_s = USUAL_TIMEOUT_S, .done = on_run });
    else
        call_fail(call, arguments->err);
}

void run_command(struct call *call, const struct fields *arguments)
{
    const char *command;
    if (!call_need_text(arguments, "command", &command) ||
        (strlen(command) > ARGUMENT_MAX_BYTES &&
         !fail(arguments->err, ERROR_TOO_LARGE,
               "the command is too long; put it in a file with write_file, and run that"))) {
        call_fail(call, arguments->err);
        return;
    }
    OWNED_JSON argv = json_pack("[s, s, s]", "bash", "-c", command);
    start(call, arguments,
          (struct execution_request){ .kind = EXECUTION_COMMAND,
                                      .code = slice_of(command),
                                      .argv = argv,
                                      .input = slice_of(""),
                                      .timeout_s = USUAL_TIMEOUT_S,
                                      .done = on_run });
}

void run_install(struct call *call, const struct fields *arguments)
{
    static const char spaces[] = " \t\r\n";
    const char *text;
    if (!call_need_text(arguments, "requirements", &text) ||
        !call_short_text(arguments, "requirements", &text)) {
        call_fail(call, arguments->err);
        return;
    }
    json_t *list = json_array();
    for (; *(text += strspn(text, spaces)) != '\0'; text += strcspn(text, spaces))
        json_array_append_new(list, json_stringn(text, strcspn(text, spaces)));
    json_object_set_new(arguments->object, "requirements", list);
    start(call, arguments,
          (struct execution_request){
              .kind = EXECUTION_PACKAGES, .timeout_s = USUAL_TIMEOUT_S, .done = on_run });
}

/* In the sandbox, where a pattern that takes for ever costs only its own session. */
void run_search(struct call *call, const struct fields *arguments)
{
    const char *pattern;
    const char *path = "";
    const char *glob = "";
    if (!call_need_text(arguments, "pattern", &pattern) ||
        !call_short_text(arguments, "pattern", &pattern) ||
        !call_short_text(arguments, "path", &path) || !call_short_text(arguments, "glob", &glob)) {
        call_fail(call, arguments->err);
        return;
    }
    path = path[0] != '\0' ? path : ".";
    OWNED_STRING summary = xasprintf("# search_files for %s in %s %s", pattern, path, glob);
    OWNED_JSON argv =
        json_pack("[s, s, s, s%, s, s, s]", ROOTFS_PYTHON_ENV "/bin/python", "-ISXutf8", "-c",
                  mcp_search_program.data, mcp_search_program.length, pattern, path, glob);
    start(call, arguments,
          (struct execution_request){ .kind = EXECUTION_COMMAND,
                                      .code = slice_of(summary),
                                      .argv = argv,
                                      .input = slice_of(""),
                                      .timeout_s = SEARCH_TIMEOUT_S,
                                      .done = on_searched });
}
