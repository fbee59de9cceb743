/*
 * An archive on its way into a folder. The work comes in short steps, each of which blocks, so that
 * the caller can find room between them and no worker is held for long.
 */
#pragma once

#include "server/workspace/stage.h"
#include "server/workspace/tree.h"

struct unpack {
    /* Borrowed. */
    int archive_fd; /* Emptied once it has been read. */
    const char *session, *folder;

    struct tree_size allowed; /* The caller's to raise. Nothing is written while it is short. */
    struct tree_size needed;  /* So far, with all of the entry in hand. Holes count in full. */
    char *name;               /* Of the entry in hand, or NULL. */
    int64_t entries, file_bytes;
    bool done;

    /* The rest is its own. */
    struct reader *reader;
    struct stage stage;
    int64_t headers, folder_depth, block_bytes;
    bool in_file, at_end;
    struct {
        int fd; /* -1 if it is left out. */
        int64_t size, position;
        int64_t modified_s;
    } file;
};

void unpack_init(struct unpack *unpack, int archive_fd, const char *session, const char *folder);

/* The workspace changes only in the step that sets `done`. */
bool unpack_step(struct unpack *unpack, struct error *err);

/* Says in which entry it happened. Does not block. Always false. */
bool unpack_blame(const struct unpack *unpack, struct error *err);

void unpack_discard(struct unpack *unpack);
