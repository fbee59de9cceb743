/*
 * What an execution printed and displayed, in order. However much a sandbox sends, this keeps only
 * the head and the tail of each stream, and rich outputs up to their limits.
 */
#pragma once

#include "base/list.h"
#include "base/utf8.h"
#include "server/limits/budget.h"
#include "server/output/display.h"

struct transcript_entry {
    struct list node, in_stream;
    bool is_text, in_tail;
    enum text_stream which;
    struct buffer text;
    struct display display;
    uint64_t number; /* Of a display, from 1. */
};

/* One of three: text was added, a display was added or replaced, or everything was cleared. */
struct transcript_news {
    enum text_stream which;
    struct slice text;
    const struct display *display;
    uint64_t number;
    bool replaces, cleared;
};

struct transcript {
    void (*observer)(struct transcript *transcript, const struct transcript_news *news);
    uint64_t last_display;
    struct list entries;
    size_t keep_bytes;   /* Of each end of each stream. */
    bool whole_displays; /* Their plain text is not held to that. */
    bool one_of_many;    /* A session can have dozens, so each gets less where memory is short. */
    struct stream_record {
        struct utf8_carry carry;
        bool returned; /* For overwrite_next. */
        size_t head_bytes, tail_bytes;
        uint64_t cut_chars;
        struct list head, tail; /* Its entries. */
    } streams[TEXT_STREAM_COUNT];
    size_t text_entries, displays, display_bytes;
    struct charge charge;
    uint64_t dropped_displays;
    const struct display *result; /* Among the entries, or NULL. */
    bool clear_pending, short_of_memory;
};

void transcript_init(struct transcript *transcript, size_t keep_bytes);
void transcript_drop(struct transcript *transcript);

/* Takes a TEXT, DISPLAY, DROPPED or CLEAR from a sandbox. False if it is malformed. */
bool transcript_take(struct transcript *transcript, enum message_type type, struct wire *fields);

/* A line of our own on stderr. */
void transcript_notice(struct transcript *transcript, const char *sentence);

/* After the last message. */
void transcript_finish(struct transcript *transcript);

/* For rebuilding a stored one, entry by entry. The second takes over *display. */
void transcript_restore_text(struct transcript *transcript, enum text_stream which, bool in_tail,
                             struct slice text);
void transcript_restore_display(struct transcript *transcript, struct display *display);

/* Of each end of a display's plain text, or of an error. */
static inline size_t transcript_display_keep_bytes(const struct transcript *transcript)
{
    return transcript->whole_displays ? DISPLAY_MAX_BYTES : transcript->keep_bytes;
}

size_t transcript_bytes(const struct transcript *transcript);

struct rendered {
    struct buffer streams[TEXT_STREAM_COUNT]; /* Plain text. */
    struct buffer outputs;                    /* nbformat outputs with commas between. */
    bool truncated;
};

/* Only reads the transcript, so it may run on a worker. */
void transcript_render(const struct transcript *transcript, uint64_t execution_count,
                       size_t most_chars, struct rendered *out);
void rendered_drop(struct rendered *rendered);

/* As one nbformat output. */
void transcript_render_text(enum text_stream which, struct slice text, struct buffer *out);

/* As the members of an nbformat error, without the braces and the `output_type`. */
void transcript_render_error(struct buffer *out, struct slice name, struct slice message,
                             struct slice traceback);
