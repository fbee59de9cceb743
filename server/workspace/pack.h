/*
 * A folder as a zip or a tar.gz, made in short steps that each block. Between them it holds one
 * descriptor at most. It leaves out what could not be unpacked again: special files, links that
 * lead outside the folder, and paths past the limits.
 */
#pragma once

#include "base/buffer.h"
#include "server/workspace/listing.h"

struct pack {
    const char *session, *folder; /* Borrowed. */
    bool zip;

    struct buffer out; /* For the caller to consume between steps. A step may add nothing. */
    bool done;

    /* The rest is its own. */
    struct archive *archive;
    struct listing page;
    size_t next; /* In the page. */
    size_t page_bytes, directory_bytes;
    int fd; /* Of the file in hand. */
    int64_t bytes_left;
    bool abandoned;
};

void pack_init(struct pack *pack, const char *session, const char *folder, bool zip);
bool pack_step(struct pack *pack, struct error *err);

/* About how much it holds. Does not block. */
size_t pack_memory(const struct pack *pack);

void pack_discard(struct pack *pack);
