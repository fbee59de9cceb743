#include "server/session/display.h"

#include <inttypes.h>

#include "server/json/text.h"

enum { MAX_PARTS = 64, MAX_NAME_BYTES = 256, MAX_JSON_DEPTH = 100 };

/* It is copied into replies as it is, so it must be exactly one value. */
static bool is_json(struct slice text)
{
    struct error unused;
    return jtext_check(text, (struct jtext_bounds){ MAX_JSON_DEPTH, SIZE_MAX }, &unused);
}

size_t display_bytes(const struct display *display)
{
    return display->metadata.length + display->parts.length + display->plain.head.length +
           display->plain.tail.length;
}

static bool add_part(struct display *display, struct slice mime, bool json, struct slice body,
                     size_t room_bytes)
{
    if (mime.length > MAX_NAME_BYTES || display_bytes(display) + body.length > room_bytes ||
        (json && !is_json(body)))
        return false;

    size_t before = display->parts.length;
    buffer_puts(&display->parts, before > 0 ? "," : "");
    jtext_quote(&display->parts, mime);
    buffer_puts(&display->parts, ":");
    if (json)
        buffer_add(&display->parts, body);
    else
        jtext_quote(&display->parts, body);

    /* Escapes may have made it several times as long. */
    if (display_bytes(display) <= room_bytes)
        return true;
    OWNED_BUFFER swollen = display->parts;
    display->parts = (struct buffer){ 0 };
    buffer_append(&display->parts, swollen.data, before);
    return false;
}

bool display_read(struct display *display, struct wire *fields, size_t keep_bytes,
                  size_t room_bytes)
{
    uint64_t kind = wire_number(fields);
    struct slice id = wire_bytes(fields);
    struct slice metadata = wire_bytes(fields);
    *display = (struct display){ .kind = kind < DISPLAY_KIND_COUNT ? kind : DISPLAY_DATA };
    buffer_append(&display->id, id.data, id.length <= MAX_NAME_BYTES ? id.length : 0);
    bool usable = metadata.length > 0 && metadata.length <= room_bytes && metadata.data[0] == '{' &&
                  is_json(metadata);
    buffer_add(&display->metadata, usable ? metadata : slice_of("{}"));

    for (int count = 0; wire_has_more(fields); count++) {
        struct slice mime = wire_bytes(fields);
        bool json = wire_number(fields) != 0;
        struct clipped body = wire_clipped(fields);
        if (slice_is(mime, "text/plain") && !display->has_plain) {
            text_set(&display->plain, body, keep_bytes);
            display->has_plain = true;
        } else if (count >= MAX_PARTS || !add_part(display, mime, json, body.head, room_bytes)) {
            display->lost_parts = true;
        }
    }
    return wire_finished(fields) && kind < DISPLAY_KIND_COUNT;
}

void display_drop(struct display *display)
{
    buffer_drop(&display->id);
    buffer_drop(&display->metadata);
    buffer_drop(&display->parts);
    text_drop(&display->plain);
}

bool display_render(const struct display *display, uint64_t execution_count, size_t most_chars,
                    struct buffer *out)
{
    if (display->kind == DISPLAY_RESULT)
        buffer_printf(out, "{\"output_type\":\"execute_result\",\"execution_count\":%" PRIu64,
                      execution_count);
    else
        buffer_puts(out, "{\"output_type\":\"display_data\"");
    buffer_puts(out, ",\"data\":{");
    buffer_add(out, buffer_slice(&display->parts));

    OWNED_BUFFER plain = { 0 };
    bool cut = text_excerpt(&display->plain, most_chars, &plain);
    if (display->has_plain) {
        buffer_puts(out, display->parts.length > 0 ? ",\"text/plain\":" : "\"text/plain\":");
        jtext_quote(out, buffer_slice(&plain));
    }
    buffer_puts(out, "},\"metadata\":");
    buffer_add(out, buffer_slice(&display->metadata));
    buffer_puts(out, "}");
    return cut;
}
