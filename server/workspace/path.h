/* Paths in a workspace, as clients write them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/*
 * Takes a path that is relative, or absolute under the workspace or one of its links. Gives the
 * caller one that is relative, with no empty, "." or ".." part. "" is the workspace itself.
 */
bool path_normalize(struct slice text, char **out, struct error *err);

/* The last part of a normal path. */
const char *path_name(const char *path);

/* Going by its extension. */
const char *path_mime_type(const char *path);
