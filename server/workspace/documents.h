/*
 * Sessions' documents, as files that no sandbox sees. Each is its version and then the client's
 * bytes, and is replaced whole and never changed. Everything here blocks.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum { DOCUMENT_VERSION_DIGITS = 32 };

struct document {
    int fd; /* The caller's to close. -1, with an empty version, if the session has none. */
    char version[DOCUMENT_VERSION_DIGITS + 1];
    int64_t first, length; /* Of the client's bytes. */
};

bool documents_open(const char *session, struct document *out, struct error *err);

struct document_change {
    struct slice bytes;
    char replaces[DOCUMENT_VERSION_DIGITS + 1];
    char version[DOCUMENT_VERSION_DIGITS + 1]; /* Set by documents_write. */
};

/* On disk when it returns. ERROR_PRECONDITION unless `replaces` is the version that is there. */
bool documents_write(const char *session, struct document_change *change, struct error *err);

/* Gives a new session the same one, if there is one. Syncs nothing. */
bool documents_share(const char *from, const char *to, struct error *err);
