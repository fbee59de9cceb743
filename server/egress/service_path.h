/* Which calls a service allows. Paths are matched, and sent on, in a form with only one reading. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the normal form of a path that is empty or starts with a slash, and has no query. */
bool service_path_normalise(struct buffer *out, struct slice path, struct error *err);

/*
 * A rule is methods and then a path, as in `GET HEAD /models`. A part of the path that is one star
 * stands for any one part, and a last one of two stars for any number.
 */
bool service_path_check_rule(const char *rule, struct error *err);

/* `path` is in the normal form. */
bool service_path_allowed(const char *rule, struct slice method, struct slice path);
