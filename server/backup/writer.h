/* Writes files, which cells may be changing meanwhile, into a backup. Blocking. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "server/backup/format.h"
#include "server/json/fields.h"
#include "server/workspace/tree.h"

struct writer {
    struct error *err;

    /* How much more of workspaces may be written, since a cell could supply files for ever. */
    struct tree_size room;
    bool cut_short; /* Something was left out for want of it, or lay too deep. */

    /* The rest is its own. */
    int fd;
    struct archive *archive;
    struct sha256_ctx hash;
    json_t *shared, *in_workspace; /* The first path of each file that has several. */
};

/* Borrows `fd`. Every failure is told in *err. */
bool writer_start(struct writer *writer, int fd, struct error *err);
bool writer_finish(struct writer *writer);
void writer_drop(struct writer *writer);

/* Sets `room`, and makes sure that no file is taken for one in an earlier session's workspace. */
void writer_begin_session(struct writer *writer, struct tree_size room);

bool writer_add_text(struct writer *writer, const char *path, const char *text);
bool writer_add_folder(struct writer *writer, const char *path);

/* A regular file. Borrows `fd`. */
bool writer_add_open(struct writer *writer, const char *path, int fd);

/* The entry of `folder_fd` that `path` ends in, and all beneath it. It need not exist. */
bool writer_add_tree(struct writer *writer, int folder_fd, const char *path);
