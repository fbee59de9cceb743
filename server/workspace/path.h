/* Paths in a workspace, as clients write them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A normal path is relative to the workspace, or begins with this. Only resolve.h makes those. */
#define PATH_TMP "/tmp"

/*
 * Takes a path that is relative, or absolute under the workspace or one of its links. Gives the
 * caller one that is relative, with no empty, "." or ".." part. "" is the workspace itself.
 */
bool path_normalize(struct slice text, char **out, struct error *err);

/* The last part of a normal path. */
const char *path_name(const char *path);

bool path_is_in_tmp(const char *path);

/* Whether it is the workspace itself, or /tmp. */
bool path_is_tree(const char *path);

/* From the top of its tree. */
const char *path_in_tree(const char *path);

/* Whether it is `folder`, which is not "", or lies beneath it. */
bool path_lies_in(const char *path, const char *folder);

/* For the caller to free. Either may be "". */
char *path_join(const char *folder, const char *rest);

/* What follows `folder` in a normal path that lies beneath it. */
const char *path_within(const char *folder, const char *path);

/*
 * Whether a link at `path` leads to somewhere in `folder`, provided that the links it passes do.
 * So ".." may only come first: after a link, there is no telling where it leads.
 */
bool path_link_stays_inside(const char *folder, const char *path, const char *target);

/* Going by its extension. */
const char *path_mime_type(const char *path);
