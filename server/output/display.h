/*
 * One rich output: read from a sandbox's message, and written as an nbformat output. Reading only
 * copies, because it happens on the loop. Checking and escaping wait for the rendering.
 */
#pragma once

#include "sandbox/protocol.h"
#include "server/output/excerpt.h"

struct display {
    enum display_kind kind;
    struct buffer id;
    struct buffer metadata; /* Claims to be a JSON object. */
    struct buffer parts;    /* Every type but plain text, for display_next_part. */
    struct text plain;      /* Apart, because it obeys the cap on characters. */
    bool has_plain;
    bool lost_parts; /* Some were too large. */
};

/* Keeps the parts that fit in `room_bytes`. False if it is malformed. Drop it either way. */
bool display_read(struct display *display, struct wire *fields, size_t keep_bytes,
                  size_t room_bytes);
void display_drop(struct display *display);

void display_copy(struct display *copy, const struct display *display);

/* Leaves only the plain text. */
void display_strip(struct display *display);

size_t display_bytes(const struct display *display);

struct display_part {
    struct slice mime_type, body;
    bool is_json; /* Or so it claims. */
};

/* Takes one from *rest, which starts as a display's `parts`. False if there is none left. */
bool display_next_part(struct slice *rest, struct display_part *part);

/* Whether the text is exactly one value, and so may be copied into a reply as it is. */
bool display_is_json(struct slice text);

/* Returns whether anything was left out. */
bool display_render(const struct display *display, uint64_t execution_count, size_t most_chars,
                    struct buffer *out);
