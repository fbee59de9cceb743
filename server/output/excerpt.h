/* Fitting text into a number of characters, by keeping its head and its tail around a marker. */
#pragma once

#include "sandbox/wire.h"

/* Valid UTF-8 that may already have lost its middle. Zero is empty. */
struct text {
    struct buffer head, tail;
    uint64_t cut_chars;
};

/* Repairs what a sandbox sent, and keeps about `keep_bytes` of each end at most. */
void text_set(struct text *text, struct clipped source, size_t keep_bytes);
void text_drop(struct text *text);

/* Appends at most `most_chars` of it. Returns whether any was left out. */
bool text_excerpt(const struct text *text, size_t most_chars, struct buffer *out);

/* A sum that no sandbox can make overflow. */
uint64_t excerpt_add_cut(uint64_t cut_chars, uint64_t more);

void excerpt_mark(struct buffer *out, uint64_t cut_chars);

/* For text in many pieces: plan once, and then pass every piece through in order. */
struct excerpt {
    uint64_t head_chars, cut_chars; /* Of the source. */
    uint64_t head_end, tail_start;  /* What lies between these is left out. */
    uint64_t position;
    bool marked;
};

/* The marker counts towards `most_chars`, unless that leaves too little room for the text. */
struct excerpt excerpt_plan(uint64_t head_chars, uint64_t cut_chars, uint64_t tail_chars,
                            size_t most_chars);
void excerpt_pass(struct excerpt *excerpt, struct slice piece, struct buffer *out);

static inline bool excerpt_cuts(const struct excerpt *excerpt)
{
    return excerpt->head_end < excerpt->tail_start;
}
