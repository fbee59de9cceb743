/*
 * Sessions' saved variables, as files. They are the sandbox's work and are never read here. Each
 * has a number, and counts only once the store has that number: so none is ever half written.
 * Everything here blocks.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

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

/* Removes all that a server which died may have left, but for that number, which may be 0. */
void save_files_tidy(const char *session, int64_t number);

/* Those from `first` to `last`. */
void save_files_remove(const char *session, int64_t first, int64_t last);

/* The disk use of that one, or with SAVE_OUTGOING of the one that is being written. */
enum { SAVE_OUTGOING = -1 };
int64_t save_files_measure(const char *session, int64_t number);
