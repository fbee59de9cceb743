/*
 * What an execution printed and displayed, in order. However much a sandbox sends, this keeps only
 * the head and the tail of each stream, and rich outputs up to their limits.
 */
#pragma once

#include "base/list.h"
#include "base/utf8.h"
#include "server/budget.h"
#include "server/session/display.h"

struct transcript {
    struct list entries;
    size_t keep_bytes; /* Of each end of each stream. */
    struct stream_record {
        struct utf8_carry carry;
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
