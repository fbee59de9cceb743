#include "server/output/display.h"

#include <inttypes.h>

#include "server/json/text.h"
#include "server/limits/limits.h"

enum { MAX_PARTS = 64, MAX_NAME_BYTES = 256, MAX_JSON_DEPTH = 100 };

size_t display_bytes(const struct display *display)
{
    return display->metadata.length + display->parts.length + display->plain.head.length +
           display->plain.tail.length;
}

bool display_read(struct display *display, struct wire *fields, size_t keep_bytes,
                  size_t room_bytes)
{
    uint64_t kind = wire_number(fields);
    struct slice id = wire_bytes(fields);
    struct slice metadata = wire_bytes(fields);
    *display = (struct display){ .kind = kind < DISPLAY_KIND_COUNT ? kind : DISPLAY_DATA };
    buffer_append(&display->id, id.data, id.length <= MAX_NAME_BYTES ? id.length : 0);
    buffer_append(&display->metadata, metadata.data,
                  metadata.length <= room_bytes ? metadata.length : 0);

    for (int count = 0; wire_has_more(fields) && count < MAX_PARTS; count++) {
        struct slice mime = wire_bytes(fields);
        uint64_t json = wire_number(fields);
        struct clipped body = wire_clipped(fields);
        bool is_plain = slice_is(mime, "text/plain");
        if (is_plain && !display->has_plain) {
            text_set(&display->plain, body, keep_bytes);
            display->has_plain = true;
        } else if (is_plain || mime.length > MAX_NAME_BYTES ||
                   display_bytes(display) + body.head.length > room_bytes) {
            display->lost_parts = true;
        } else {
            wire_put_bytes(&display->parts, mime);
            wire_put_number(&display->parts, json);
            wire_put_bytes(&display->parts, body.head);
        }
    }
    display->lost_parts |= wire_has_more(fields);
    return !fields->broken && kind < DISPLAY_KIND_COUNT;
}

void display_copy(struct display *copy, const struct display *display)
{
    *copy = (struct display){ .kind = display->kind,
                              .has_plain = display->has_plain,
                              .plain.cut_chars = display->plain.cut_chars };
    buffer_add(&copy->id, buffer_slice(&display->id));
    buffer_add(&copy->metadata, buffer_slice(&display->metadata));
    buffer_add(&copy->parts, buffer_slice(&display->parts));
    buffer_add(&copy->plain.head, buffer_slice(&display->plain.head));
    buffer_add(&copy->plain.tail, buffer_slice(&display->plain.tail));
}

void display_strip(struct display *display)
{
    display->lost_parts |= display->parts.length > 0;
    buffer_drop(&display->metadata);
    buffer_drop(&display->parts);
}

void display_drop(struct display *display)
{
    display_strip(display);
    buffer_drop(&display->id);
    text_drop(&display->plain);
}

bool display_next_part(struct slice *rest, struct display_part *part)
{
    struct wire fields = { .rest = *rest };
    if (!wire_has_more(&fields))
        return false;
    part->mime_type = wire_bytes(&fields);
    part->is_json = wire_number(&fields) != 0;
    part->body = wire_bytes(&fields);
    *rest = fields.rest;
    return !fields.broken;
}

bool display_is_json(struct slice text)
{
    struct error unused;
    return jtext_check(text, (struct jtext_bounds){ MAX_JSON_DEPTH, SIZE_MAX }, &unused);
}

static void put_name(struct buffer *out, size_t first_at, struct slice name)
{
    buffer_puts(out, out->length > first_at ? "," : "");
    jtext_quote(out, name);
    buffer_puts(out, ":");
}

/* Returns whether any was left out. */
static bool put_parts(const struct display *display, struct buffer *out)
{
    bool lost = false;
    size_t first_at = out->length;
    struct display_part part;
    for (struct slice rest = buffer_slice(&display->parts); display_next_part(&rest, &part);) {
        /* Escapes can make text six times as long as the limits allowed for. */
        if (out->length > 2 * (size_t)limits.max_cell_display_bytes + MIB ||
            (part.is_json && !display_is_json(part.body))) {
            lost = true;
            continue;
        }
        put_name(out, first_at, part.mime_type);
        if (part.is_json)
            buffer_add(out, part.body);
        else
            jtext_quote(out, part.body);
    }
    return lost;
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
    size_t first_at = out->length;
    bool lost = put_parts(display, out);

    OWNED_BUFFER plain = { 0 };
    lost |= text_excerpt(&display->plain, most_chars, &plain);
    if (display->has_plain) {
        put_name(out, first_at, slice_of("text/plain"));
        jtext_quote(out, buffer_slice(&plain));
    }

    struct slice metadata = buffer_slice(&display->metadata);
    buffer_puts(out, "},\"metadata\":");
    buffer_add(out,
               metadata.data[0] == '{' && display_is_json(metadata) ? metadata : slice_of("{}"));
    buffer_puts(out, "}");
    return lost;
}
