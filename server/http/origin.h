/* Keeping web pages away from a server that a browser can reach: the Host and Origin checks. */
#pragma once

#include "base/error.h"

/* Either may be NULL. They must last as long as the process. */
bool origin_configure(const char *public_url, const char *allow_hosts, struct error *err);

/* The headers' values, or NULL for one that is missing. */
bool origin_check(const char *host, const char *origin, struct error *err);

/* What links start with, for the caller to free. `host` has passed origin_check. */
char *origin_base_url(const char *host);
