/* Records of one size, each found by its name. A record never moves. */
#pragma once

#include "base/alloc.h"

/* Zero is empty. */
struct table {
    void *root;
};

/* Borrowed, or NULL. */
void *table_find(const struct table *table, const char *name);

/* The same, but one that is missing is added, with `size` bytes of zeros. Copies the name. */
NEVER_NULL void *table_get(struct table *table, const char *name, size_t size);

const char *table_name_of(const void *record);

/* Frees it. */
void table_remove(struct table *table, void *record);
