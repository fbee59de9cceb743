/*
 * Paths as a program in the sandbox would mean them: with "..", through links, and also in /tmp.
 *
 * Links are only read here, and never followed by Linux. The result is a normal path, which is
 * opened like any other, so a link that appears meanwhile is an error and not a way out.
 */
#pragma once

#include "base/error.h"

/*
 * Gives the caller an absolute path with no empty, "." or ".." part. One that is relative, or
 * begins with "~", starts at the workspace. Fails if it is out of reach. Does not block.
 */
bool resolve_clean(const char *written, char **out, struct error *err);

enum last_link { KEEP_LAST_LINK, FOLLOW_LAST_LINK };

/* Gives the caller the normal path that a clean one leads to. It need not exist. Blocking. */
bool resolve_links(const char *session, const char *clean, enum last_link last, char **out,
                   struct error *err);

/* The clean path of a normal one, for the caller to free. */
char *resolve_absolute(const char *normal);
