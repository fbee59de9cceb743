/* The process's own memory, as Linux lists it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mapping {
    char *start, *end;
    int protection;
    bool has_file, is_shared;
    bool is_written; /* Some of its pages are no longer the file's, or no longer zero. */
};

/* The caller frees the list, which is NULL if it cannot be read. */
struct mapping *mappings_list(size_t *count);

/*
 * The loader writes to two mappings of each library, and there are over a hundred libraries. Each
 * fork would copy the page tables of those, and make a reverse mapping for each. So they are mapped
 * again, privately, from a sealed file of what they hold now. A fork then skips all but the few
 * that a kernel writes to. There must be no other thread.
 */
void mappings_settle(void);
