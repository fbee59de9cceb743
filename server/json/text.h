/* JSON as text, for what is too large or too untrusted to be built as a tree. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends a string literal. Bytes that are not UTF-8 become U+FFFD. */
void jtext_quote(struct buffer *out, struct slice text);

/* The same, after `before`, which is the JSON that leads up to it. */
void jtext_put(struct buffer *out, const char *before, struct slice text);

struct jtext_bounds {
    size_t depth, values;
};

/*
 * Checks, without allocating, that `text` is one strict JSON value within the bounds: valid UTF-8,
 * and no half of a surrogate pair. The message gives the line and column.
 */
bool jtext_check(struct slice text, struct jtext_bounds bounds, struct error *err);
