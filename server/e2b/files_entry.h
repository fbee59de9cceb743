/* How E2B describes a file, as JSON text. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Metadata is kept where E2B keeps it, so programs in the sandbox can read and set it too. */
#define METADATA_ATTRIBUTE_PREFIX "user.e2b."

/* Each of these appends fields to an object that has others already. */
void files_put_names(struct buffer *out, const char *clean_path);
void files_put_metadata(struct buffer *out, struct slice attributes);

/* Appends what is at a normal path, under its clean one. Nothing on failure. Blocking. */
bool files_put_entry(struct buffer *out, const char *session, const char *path,
                     const char *clean_path, struct error *err);
