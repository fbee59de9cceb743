/*
 * A tree being built where no sandbox sees it, to be laid over a workspace once it is whole. Paths
 * are the normal ones that its entries will have there. Blocking.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct stage {
    int fd; /* -1 until it is opened. */
    char path[48];
    int64_t made; /* Files, links and folders, also those that only a path implied. */
};

bool stage_open(struct stage *stage, struct error *err);

/* Each makes the parent folders. A file or a link replaces an earlier one. */
bool stage_add_folder(struct stage *stage, const char *path, struct error *err);
bool stage_add_symlink(struct stage *stage, const char *path, const char *target,
                       struct error *err);
bool stage_add_hard_link(struct stage *stage, const char *path, const char *original,
                         struct error *err);

/* Gives the caller the empty file, open for writing, or -1. */
int stage_add_file(struct stage *stage, const char *path, bool executable, struct error *err);

/*
 * Merges folders and replaces files. Moves nothing if anything is in the way, so it can stop
 * half done only if a cell gets in the way meanwhile, or the disk fails. A file is on disk
 * before it takes an old one's place, and all is on disk when this returns.
 */
bool stage_commit(struct stage *stage, const char *session, struct error *err);

/* Also after a commit, which leaves empty folders. */
void stage_discard(struct stage *stage);
