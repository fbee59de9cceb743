/* Whole folder trees that a sandbox made: of any depth, and perhaps changing meanwhile. Blocking.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Follows no link. Succeeds if `name` does not exist; failure leaves errno set. */
bool tree_remove(int dir_fd, const char *name);

/* Removes what it can of all that a folder holds. */
void tree_empty(const char *path);

struct tree_size {
    int64_t bytes; /* On disk, so a hole counts for nothing, and a hard link for its share. */
    int64_t entries;
};

static inline struct tree_size tree_sum(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ a.bytes + b.bytes, a.entries + b.entries };
}

static inline bool tree_exceeds(struct tree_size size, struct tree_size bound)
{
    return size.bytes > bound.bytes || size.entries > bound.entries;
}

enum { TREE_MAX_DEPTH = 256 };

/* Adds what lies beneath `name`. Stops past `most_entries`, which too deep a tree counts as. */
void tree_measure(int dir_fd, const char *name, int64_t most_entries, struct tree_size *size);

/* The same, but a hard link counts in full: what it would take if all other links were gone. */
void tree_measure_alone(int dir_fd, const char *name, int64_t most_entries, struct tree_size *size);
