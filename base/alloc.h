/* Allocation that cannot fail. Every size that a peer chooses is bounded before it gets here. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define NEVER_NULL __attribute__((returns_nonnull))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);

static inline void string_drop(char **text)
{
    free(*text);
}

static inline char *string_take(char **text)
{
    char *taken = *text;
    *text = NULL;
    return taken;
}

#define OWNED_STRING __attribute__((cleanup(string_drop))) char *
