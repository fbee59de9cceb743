/* Growable bytes, and borrowed views of bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/alloc.h"

/* Borrowed. May hold NUL, and need not end in one. */
struct slice {
    const char *data;
    size_t length;
};

/* Zero is empty. `data` is NULL or has a NUL after its last byte. */
struct buffer {
    char *data;
    size_t length;
    size_t capacity; /* From `data` on. */
    size_t consumed; /* Allocated before `data`. */
};

void buffer_append(struct buffer *buffer, const void *data, size_t length);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* Room for `length` more bytes at the end. Say with buffer_commit how many were written. */
NEVER_NULL char *buffer_reserve(struct buffer *buffer, size_t length);
void buffer_commit(struct buffer *buffer, size_t length);

/* Removes bytes from the front, in constant time. */
void buffer_consume(struct buffer *buffer, size_t length);
void buffer_truncate(struct buffer *buffer, size_t length);

/* Frees the bytes, and leaves an empty buffer. */
void buffer_drop(struct buffer *buffer);

/* Gives the caller the bytes, to free(), and leaves an empty buffer. */
NEVER_NULL char *buffer_take(struct buffer *buffer);

#define OWNED_BUFFER __attribute__((cleanup(buffer_drop))) struct buffer

static inline struct slice slice_of(const char *text)
{
    return (struct slice){ text, strlen(text) };
}

static inline struct slice slice_from(struct slice slice, size_t offset)
{
    return (struct slice){ slice.data + offset, slice.length - offset };
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}

static inline bool slice_starts_with(struct slice slice, const char *start)
{
    size_t length = strlen(start);
    return slice.length >= length && slice_is((struct slice){ slice.data, length }, start);
}

static inline bool slice_has(struct slice slice, char byte)
{
    return slice.length > 0 && memchr(slice.data, byte, slice.length) != NULL;
}

/* Takes what precedes the first `separator` off *rest, and the separator too. All, if none. */
struct slice slice_split(struct slice *rest, char separator);

/* Takes the next item off a list, in which any run of `separators` stands between two. */
bool slice_next_item(struct slice *rest, const char *separators, struct slice *item);

/* Those of an operator's lists. */
#define LIST_SEPARATORS ", \t"

/* Without the spaces and tabs at its ends. */
struct slice slice_trim(struct slice text);

/* In any case, as the words of HTTP are. */
bool slice_is_word(struct slice text, const char *word);

bool slice_has_word(struct slice words, char separator, struct slice word);

/* Never NULL, and ends in NUL. Valid until the buffer changes. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){ buffer->data != NULL ? buffer->data : "", buffer->length };
}

static inline void buffer_add(struct buffer *buffer, struct slice slice)
{
    buffer_append(buffer, slice.data, slice.length);
}

static inline void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, slice_of(text));
}
