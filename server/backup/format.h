/*
 * What a backup is: a pax tar of the state folder, whose first entry is BACKUP_MANIFEST, followed
 * by a seal. That is one more block, with the SHA-256 of all before it in hex, padded with NULs.
 */
#pragma once

#include <nettle/sha2.h>

#include "base/buffer.h"

/* A JSON object: the `format`, and for people the `version` that wrote it and `created_at`. */
#define BACKUP_MANIFEST "warmcell-backup.json"

/*
 * libarchive 3.6 cuts short the name of a file with holes. So each is written under this one, and
 * the next entry is a hard link to it, with its own.
 */
#define BACKUP_HOLES "with-holes"

enum { BACKUP_FORMAT = 1, SEAL_BYTES = 512 };

/* Names are bytes, and are not to be converted or normalized. */
#define BACKUP_TAR_OPTIONS "hdrcharset=BINARY"

/* Uses up the hash. */
void format_seal(struct sha256_ctx *hash, char out[SEAL_BYTES]);

/* What is kept from the top of the state folder, ending in NULL. The main database comes last. */
extern const char *const format_kept[];

/* What may stand at a path. The server trusts all that no sandbox can write to. */
enum place {
    PLACE_NONE,
    PLACE_FILE,      /* A file of the server's own, with one name. */
    PLACE_FOLDER,    /* One of its folders. */
    PLACE_SHARED,    /* A folder, or a file that forks may share and that never changes. */
    PLACE_WORKSPACE, /* Anything that a cell can make. */
};

enum place format_place(const char *path);
