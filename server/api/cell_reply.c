#include "server/api/cell_reply.h"

#include <inttypes.h>

#include "server/api/rest.h"
#include "server/json/text.h"
#include "server/session/verdict.h"
#include "server/workspace/path.h"

/* `before` is the JSON that leads up to the string. */
static void put_string(struct buffer *out, const char *before, struct slice text)
{
    buffer_puts(out, before);
    jtext_quote(out, text);
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

/* Returns whether any was left out. */
static bool put_result(const struct execution *execution, struct buffer *out)
{
    const struct display *result = execution->transcript.result;
    if (result == NULL || !result->has_plain) {
        buffer_puts(out, ",\"result\":null");
        return false;
    }
    OWNED_BUFFER text = { 0 };
    bool cut = text_excerpt(&result->plain, execution->request.max_output_chars, &text);
    put_string(out, ",\"result\":", buffer_slice(&text));
    return cut;
}

/* Adds it to the outputs too. Returns whether any was left out. */
static bool put_error(const struct execution *execution, struct buffer *outputs, struct buffer *out)
{
    if (execution->status == STATUS_OK) {
        buffer_puts(out, ",\"error\":null");
        return false;
    }
    bool cut = false;
    struct buffer texts[ERROR_TEXT_COUNT] = { 0 };
    for (int i = 0; i < ERROR_TEXT_COUNT; i++) {
        /* However small the cap, programs need the name, and a message of our own is short. */
        bool spared = i == ERROR_NAME || (i == ERROR_MESSAGE && execution->status != STATUS_ERROR);
        size_t most = execution->request.max_output_chars;
        cut |= text_excerpt(&execution->error[i], spared && most < KIB ? KIB : most, &texts[i]);
    }
    put_string(out, ",\"error\":{\"name\":", buffer_slice(&texts[ERROR_NAME]));
    put_string(out, ",\"message\":", buffer_slice(&texts[ERROR_MESSAGE]));
    put_string(out, ",\"traceback\":", buffer_slice(&texts[ERROR_TRACEBACK]));
    buffer_puts(out, "}");

    buffer_puts(outputs, outputs->length > 0 ? "," : "");
    put_string(outputs, "{\"output_type\":\"error\",\"ename\":", buffer_slice(&texts[ERROR_NAME]));
    put_string(outputs, ",\"evalue\":", buffer_slice(&texts[ERROR_MESSAGE]));
    struct slice lines = buffer_slice(&texts[ERROR_TRACEBACK]);
    put_string(outputs, ",\"traceback\":[", slice_split(&lines, '\n'));
    while (lines.length > 0)
        put_string(outputs, ",", slice_split(&lines, '\n'));
    buffer_puts(outputs, "]}");

    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        buffer_drop(&texts[i]);
    return cut;
}

static void put_artifact(const struct artifact *artifact, const struct link_terms *links,
                         struct buffer *out)
{
    static const char *const changes[CHANGE_COUNT] = { "created", "modified", "deleted" };
    put_string(out, "{\"path\":", slice_of(artifact->path));
    buffer_printf(out, ",\"size\":%" PRIu64 ",\"mime_type\":\"%s\",\"change\":\"%s\"",
                  artifact->size, path_mime_type(artifact->path), changes[artifact->change]);
    if (artifact->change == CHANGE_DELETED) {
        buffer_puts(out, ",\"url\":null}");
        return;
    }
    OWNED_BUFFER url = { 0 };
    links_format(&url, links->base_url, links->session, artifact->path, links->expires_s);
    put_string(out, ",\"url\":", buffer_slice(&url));
    buffer_puts(out, "}");
}

void cell_reply_render(const struct execution *execution, const struct link_terms *links,
                       struct buffer *out)
{
    __attribute__((cleanup(rendered_drop))) struct rendered rendered;
    transcript_render(&execution->transcript, execution->count, execution->request.max_output_chars,
                      &rendered);

    buffer_printf(out, "{\"id\":\"%s\",\"kind\":\"cell\",\"status\":\"%s\"", execution->id,
                  verdict_status_name(execution->status));
    if (execution->count > 0)
        buffer_printf(out, ",\"execution_count\":%" PRIu64, execution->count);
    else
        buffer_puts(out, ",\"execution_count\":null");
    buffer_printf(out, ",\"duration_ms\":%.3f", (double)execution->duration_us / 1000);
    put_string(out, ",\"stdout\":", buffer_slice(&rendered.streams[TEXT_STDOUT]));
    put_string(out, ",\"stderr\":", buffer_slice(&rendered.streams[TEXT_STDERR]));
    rendered.truncated |= put_result(execution, out);
    rendered.truncated |= put_error(execution, &rendered.outputs, out);

    buffer_printf(out, ",\"truncated\":%s,\"outputs\":[", boolean(rendered.truncated));
    buffer_add(out, buffer_slice(&rendered.outputs));
    buffer_puts(out, "],\"artifacts\":[");
    for (size_t i = 0; i < execution->artifact_count; i++) {
        buffer_puts(out, i > 0 ? "," : "");
        put_artifact(&execution->artifacts[i], links, out);
    }
    buffer_printf(
        out, "],\"artifacts_truncated\":%s,\"kernel_state\":\"%s\",\"lost_variables\":[]}",
        boolean(execution->artifacts_truncated), execution->kernel_reset ? "reset" : "kept");
}
