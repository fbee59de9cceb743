#include "server/api/render.h"

#include <inttypes.h>

#include "base/clock.h"
#include "server/api/rest.h"
#include "server/json/text.h"
#include "server/limits/limits.h"
#include "server/workspace/path.h"

struct view view_for(const struct request *request, const struct session *session)
{
    return (struct view){ .links = links_maker(request), .session = session->id };
}

void view_drop(struct view *view)
{
    links_drop_maker(&view->links);
}

static void put_optional(struct buffer *out, const char *before, bool present, int64_t number)
{
    if (present)
        buffer_printf(out, "%s%" PRId64, before, number);
    else
        buffer_printf(out, "%snull", before);
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

struct error_texts {
    bool present, cut;
    struct buffer of[ERROR_TEXT_COUNT];
};

static void error_texts_drop(struct error_texts *texts)
{
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        buffer_drop(&texts->of[i]);
}

#define OWNED_ERROR_TEXTS __attribute__((cleanup(error_texts_drop))) struct error_texts
#define OWNED_RENDERED __attribute__((cleanup(rendered_drop))) struct rendered

static struct error_texts excerpt_error(const struct execution *execution, size_t most_chars)
{
    struct error_texts texts = { .present = execution_finished(execution) &&
                                            execution->status != STATUS_OK };
    for (int i = 0; texts.present && i < ERROR_TEXT_COUNT; i++) {
        /* However small the cap, programs need the name, and a message of our own is short. */
        bool spared = i == ERROR_NAME || (i == ERROR_MESSAGE && execution->status != STATUS_ERROR);
        texts.cut |= text_excerpt(&execution->error[i],
                                  spared && most_chars < KIB ? KIB : most_chars, &texts.of[i]);
    }
    return texts;
}

/* With a comma if `outputs` holds some already. */
static void add_error_output(const struct error_texts *texts, struct buffer *outputs)
{
    if (!texts->present)
        return;
    buffer_puts(outputs, outputs->length > 0 ? "," : "");
    buffer_puts(outputs, "{\"output_type\":\"error\",");
    transcript_render_error(outputs, buffer_slice(&texts->of[ERROR_NAME]),
                            buffer_slice(&texts->of[ERROR_MESSAGE]),
                            buffer_slice(&texts->of[ERROR_TRACEBACK]));
    buffer_puts(outputs, "}");
}

void render_error_output(const struct execution *execution, struct buffer *out)
{
    OWNED_ERROR_TEXTS texts = excerpt_error(execution, execution->request.max_output_chars);
    add_error_output(&texts, out);
}

static void put_error(const struct error_texts *texts, struct buffer *out)
{
    if (!texts->present) {
        buffer_puts(out, ",\"error\":null");
        return;
    }
    jtext_put(out, ",\"error\":{\"name\":", buffer_slice(&texts->of[ERROR_NAME]));
    jtext_put(out, ",\"message\":", buffer_slice(&texts->of[ERROR_MESSAGE]));
    jtext_put(out, ",\"traceback\":", buffer_slice(&texts->of[ERROR_TRACEBACK]));
    buffer_puts(out, "}");
}

static void put_result(const struct display *result, size_t most_chars, struct buffer *out)
{
    if (result == NULL || !result->has_plain) {
        buffer_puts(out, ",\"result\":null");
        return;
    }
    OWNED_BUFFER text = { 0 };
    text_excerpt(&result->plain, most_chars, &text);
    jtext_put(out, ",\"result\":", buffer_slice(&text));
}

static void put_artifact(const struct artifact *artifact, const struct view *view,
                         struct buffer *out)
{
    static const char *const changes[CHANGE_COUNT] = { "created", "modified", "deleted" };
    jtext_put(out, "{\"path\":", slice_of(artifact->path));
    buffer_printf(out, ",\"size\":%" PRIu64 ",\"mime_type\":\"%s\",\"change\":\"%s\"",
                  artifact->size, path_mime_type(artifact->path), changes[artifact->change]);
    OWNED_BUFFER url = { 0 };
    if (artifact->change == CHANGE_DELETED ||
        !links_format(&url, &view->links, view->session, artifact->path)) {
        buffer_puts(out, ",\"url\":null}");
        return;
    }
    jtext_put(out, ",\"url\":", buffer_slice(&url));
    buffer_puts(out, "}");
}

static bool is_shell(const struct execution *execution)
{
    return execution->request.kind != EXECUTION_CELL || (execution->request.manner & MANNER_BASH);
}

static void put_cell_summary(const struct execution *cell, struct buffer *out)
{
    jtext_put(out,
              ",\"kernel\":", slice_of(cell->kernel_id[0] != '\0' ? cell->kernel_id : KERNEL_MAIN));
    jtext_put(out, ",\"language\":",
              slice_of(kernels_language_name(is_shell(cell) ? LANGUAGE_BASH : LANGUAGE_PYTHON)));
    if (cell->prompt == PROMPT_NONE) {
        buffer_puts(out, ",\"prompt\":null");
        return;
    }
    jtext_put(out, ",\"prompt\":{\"text\":", buffer_slice(&cell->prompt_text));
    buffer_printf(out, ",\"password\":%s}", boolean(cell->prompt == PROMPT_HIDDEN));
}

static void put_summary(const struct execution *execution, const struct view *view,
                        struct buffer *out)
{
    bool is_cell = execution->request.kind == EXECUTION_CELL;
    char created[CLOCK_TEXT_BYTES];
    clock_format(execution->serial / 1000, created);
    jtext_put(out, "{\"id\":", slice_of(execution->id));
    buffer_printf(out,
                  ",\"session_id\":\"%s\",\"kind\":\"%s\",\"status\":\"%s\",\"created_at\":\"%s\","
                  "\"duration_ms\":%.3f",
                  view->session, execution_kind_name(execution->request.kind),
                  verdict_status_name(execution->status), created,
                  (double)execution->duration_us / 1000);
    put_optional(out, ",\"execution_count\":", execution->count > 0, (int64_t)execution->count);
    if (is_cell)
        put_cell_summary(execution, out);
    else
        put_optional(out, ",\"exit_code\":", execution->exit_code >= 0, execution->exit_code);
    if (view->with_source)
        jtext_put(out, is_cell ? ",\"code\":" : ",\"command\":", buffer_slice(&execution->source));
    if (execution->tag.length > 0)
        jtext_put(out, ",\"tag\":", buffer_slice(&execution->tag));
    else
        buffer_puts(out, ",\"tag\":null");
}

void render_execution(const struct execution *execution, const struct view *view,
                      struct buffer *out)
{
    size_t most_chars =
        view->max_output_chars > 0 ? view->max_output_chars : execution->request.max_output_chars;
    OWNED_ERROR_TEXTS error = excerpt_error(execution, most_chars);
    OWNED_RENDERED rendered;
    transcript_render(&execution->transcript, execution->count, most_chars, &rendered);
    add_error_output(&error, &rendered.outputs);

    put_summary(execution, view, out);
    jtext_put(out, ",\"stdout\":", buffer_slice(&rendered.streams[TEXT_STDOUT]));
    jtext_put(out, ",\"stderr\":", buffer_slice(&rendered.streams[TEXT_STDERR]));
    put_result(execution->transcript.result, most_chars, out);
    put_error(&error, out);
    buffer_printf(out, ",\"truncated\":%s,\"outputs\":[", boolean(rendered.truncated || error.cut));
    buffer_add(out, buffer_slice(&rendered.outputs));
    buffer_puts(out, "],\"artifacts\":[");
    for (size_t i = 0; i < execution->artifact_count; i++) {
        buffer_puts(out, i > 0 ? "," : "");
        put_artifact(&execution->artifacts[i], view, out);
    }
    buffer_printf(out, "],\"artifacts_truncated\":%s,\"kernel_state\":\"%s\",\"lost_variables\":%s",
                  boolean(execution->artifacts_truncated), verdict_fate_name(execution->fate),
                  execution->lost.length > 0 ? execution->lost.data : "[]");
    buffer_puts(out, ",\"network_denied\":[");
    struct slice rules = buffer_slice(&execution->denied);
    for (const char *comma = ""; rules.length > 0; comma = ",")
        jtext_put(out, comma, slice_split(&rules, ' '));
    buffer_puts(out, "]}");
}

void render_notebook_cell(const struct execution *execution, struct buffer *out)
{
    OWNED_RENDERED rendered;
    transcript_render(&execution->transcript, execution->count, execution->request.max_output_chars,
                      &rendered);
    render_error_output(execution, &rendered.outputs);

    OWNED_BUFFER source = { 0 };
    buffer_puts(&source, is_shell(execution) ? "%%bash\n" : "");
    buffer_add(&source, buffer_slice(&execution->source));
    jtext_put(out, "{\"cell_type\":\"code\",\"id\":", slice_of(execution->id));
    put_optional(out, ",\"execution_count\":", execution->count > 0, (int64_t)execution->count);
    buffer_printf(out, ",\"metadata\":{\"warmcell\":{\"status\":\"%s\"}}",
                  verdict_status_name(execution->status));
    jtext_put(out, ",\"source\":", buffer_slice(&source));
    buffer_puts(out, ",\"outputs\":[");
    buffer_add(out, buffer_slice(&rendered.outputs));
    buffer_puts(out, "]}");
}
