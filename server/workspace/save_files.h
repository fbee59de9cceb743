/*
 * Sessions' saved variables, as files. They are the sandbox's work and are never read here. Each
 * has a number, and counts only once the store has that number: so none is ever half written.
 * Everything here blocks.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { KERNELS_MAX = 64 };

/* A session has at most one for each kernel. */
struct save_list {
    size_t count;
    struct save_file {
        int64_t number, bytes;
    } of[KERNELS_MAX];
};

/* After workspace_prepare. Also removes what a save that was cut short left in /tmp. */
bool save_files_prepare(const char *session, struct error *err);

/* Takes what the kernel has written out of its /tmp, and puts it on disk. *bytes is its disk use.
 */
bool save_files_accept(const char *session, int64_t number, int64_t most_bytes, int64_t *bytes,
                       struct error *err);

/* Moves what a failed save wrote out of the way, as that number, to be removed. Quick. */
void save_files_set_aside(const char *session, int64_t number);

/* Gives a new session the same one. */
bool save_files_share(const char *from, const char *to, int64_t number, struct error *err);

/* The same as a file of its own, which is cut short at `most_bytes`. */
bool save_files_copy(const char *from, const char *to, int64_t number, int64_t most_bytes,
                     struct error *err);

/* Removes all that a server which died may have left, but for these. */
void save_files_tidy(const char *session, const struct save_list *spared);

/* Those from `first` to `last`. */
void save_files_remove(const char *session, int64_t first, int64_t last,
                       const struct save_list *spared);

/* The disk use of that one, or with SAVE_OUTGOING of the one that is being written. */
enum { SAVE_OUTGOING = -1 };
int64_t save_files_measure(const char *session, int64_t number);
