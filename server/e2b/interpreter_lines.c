#include "server/e2b/interpreter_lines.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/utf8.h"
#include "server/json/text.h"
#include "server/session/advice.h"

static void put_code_unit(struct buffer *out, uint32_t unit)
{
    const unsigned char bytes[] = { (unsigned char)(unit >> 8), (unsigned char)unit };
    char escape[] = "\\uxxxx";
    hex_encode(escape + 2, bytes, sizeof bytes);
    buffer_puts(out, escape);
}

static void put_escaped(struct buffer *out, struct slice character)
{
    uint32_t point = utf8_decode(character);
    if (point > 0xffff)
        put_code_unit(out, 0xd800 | (point - 0x10000) >> 10);
    put_code_unit(out, point > 0xffff ? 0xdc00 | (point & 0x3ff) : point);
}

static bool is_plain(unsigned char byte)
{
    return byte >= ' ' && byte < 0x80;
}

/* Valid JSON has line breaks only between its tokens, and other scripts only inside its strings. */
static void put_line(struct buffer *out, const struct buffer *json)
{
    for (struct slice rest = buffer_slice(json); rest.length > 0;) {
        size_t plain = 0;
        while (plain < rest.length && is_plain((unsigned char)rest.data[plain]))
            plain++;
        buffer_append(out, rest.data, plain);
        rest = slice_from(rest, plain);

        struct slice character = utf8_first(rest, 1);
        if (character.length > 1)
            put_escaped(out, character);
        rest = slice_from(rest, character.length);
    }
    buffer_puts(out, "\n");
}

void lines_put_count(struct buffer *out, uint64_t count)
{
    buffer_printf(out, "{\"type\":\"number_of_executions\",\"execution_count\":%" PRIu64 "}\n",
                  count);
}

/* The time is in nanoseconds, as the SDKs document it. */
void lines_put_text(struct buffer *out, enum text_stream which, struct slice text)
{
    OWNED_BUFFER json = { 0 };
    buffer_printf(&json, "{\"type\":\"%s\",\"timestamp\":%" PRId64 "000000,\"text\":",
                  which == TEXT_STDOUT ? "stdout" : "stderr", clock_wall_ms());
    jtext_quote(&json, text);
    buffer_puts(&json, "}");
    put_line(out, &json);
}

static void put_notice(struct buffer *out, const char *sentence, struct slice detail)
{
    OWNED_BUFFER text = { 0 };
    buffer_printf(&text, "[warmcell: %s", sentence);
    buffer_add(&text, detail);
    buffer_puts(&text, "]\n");
    lines_put_text(out, TEXT_STDERR, buffer_slice(&text));
}

static void put_member(struct buffer *json, struct slice name, struct slice value, bool is_json)
{
    buffer_puts(json, json->length > 0 ? "," : "");
    jtext_quote(json, name);
    buffer_puts(json, ":");
    if (is_json)
        buffer_add(json, value);
    else
        jtext_quote(json, value);
}

/* NULL for a type that belongs in `extra`. */
static const char *format_of(struct slice mime)
{
    static const struct {
        const char *mime, *format;
    } formats[] = {
        { "text/html", "html" },
        { "text/markdown", "markdown" },
        { "text/latex", "latex" },
        { "image/svg+xml", "svg" },
        { "image/png", "png" },
        { "image/jpeg", "jpeg" },
        { "application/pdf", "pdf" },
        { "application/json", "json" },
        { "application/javascript", "javascript" },
        { "e2b/data", "data" },
        { "e2b/chart", "chart" },
    };
    for (size_t i = 0; i < LENGTH(formats); i++)
        if (slice_is(mime, formats[i].mime))
            return formats[i].format;
    return NULL;
}

/* Returns whether any was left out. */
static bool put_parts(struct buffer *json, const struct display *display)
{
    bool lost = false;
    OWNED_BUFFER extra = { 0 };
    struct display_part part;
    for (struct slice rest = buffer_slice(&display->parts); display_next_part(&rest, &part);) {
        const char *format = format_of(part.mime_type);
        if (part.is_json && !display_is_json(part.body))
            lost = true;
        else if (format != NULL)
            put_member(json, slice_of(format), part.body, part.is_json);
        else
            put_member(&extra, part.mime_type, part.body, part.is_json);
    }
    buffer_puts(json, ",\"extra\":{");
    buffer_add(json, buffer_slice(&extra));
    buffer_puts(json, "}");
    return lost;
}

/* E2B gives the repr of a string without its quotes. */
static struct slice unquote(struct slice text)
{
    bool is_quoted = text.length >= 2 && slice_has(slice_of("'\""), text.data[0]) &&
                     text.data[text.length - 1] == text.data[0];
    return is_quoted ? (struct slice){ text.data + 1, text.length - 2 } : text;
}

void lines_put_result(struct buffer *out, const struct display *display)
{
    OWNED_BUFFER json = { 0 };
    OWNED_BUFFER plain = { 0 };
    buffer_printf(&json, "{\"type\":\"result\",\"is_main_result\":%s",
                  display->kind == DISPLAY_RESULT ? "true" : "false");
    bool lost = text_excerpt(&display->plain, SIZE_MAX, &plain);
    if (display->has_plain)
        put_member(&json, slice_of("text"), unquote(buffer_slice(&plain)), false);
    lost |= put_parts(&json, display);
    buffer_puts(&json, "}");
    put_line(out, &json);
    if (lost)
        put_notice(out, "part of a result was left out, as too long or too deep", slice_of(""));
}

static void put_error(struct buffer *out, const struct text error[ERROR_TEXT_COUNT])
{
    static const char *const names[ERROR_TEXT_COUNT] = { "name", "value", "traceback" };
    OWNED_BUFFER json = { 0 };
    buffer_puts(&json, "{\"type\":\"error\"");
    for (size_t i = 0; i < ERROR_TEXT_COUNT; i++) {
        OWNED_BUFFER text = { 0 };
        text_excerpt(&error[i], SIZE_MAX, &text);
        put_member(&json, slice_of(names[i]), buffer_slice(&text), false);
    }
    buffer_puts(&json, "}");
    put_line(out, &json);
}

/* E2B has no fields for these. Our own errors say what became of the variables, but not which. */
static void put_losses(struct buffer *out, const struct execution *execution)
{
    const char *fate = advice_on_variables(execution);
    if (fate != NULL)
        put_notice(out, fate, slice_of(""));
    if (execution->lost.length > 0)
        put_notice(out, "these variables did not come back: ", buffer_slice(&execution->lost));
}

void lines_put_end(struct buffer *out, const struct execution *execution, bool overrun)
{
    put_losses(out, execution);
    if (execution->status != STATUS_OK)
        put_error(out, execution->error);
    else if (overrun)
        buffer_puts(out, "{\"type\":\"error\",\"name\":\"OutputLost\",\"traceback\":\"\",\"value\":"
                         "\"The cell succeeded, but some of its output could not be kept.\"}\n");
    buffer_puts(out, "{\"type\":\"end_of_execution\"}\n");
}
