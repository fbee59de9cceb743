#pragma once

#include "base/error.h"

/* `address` is HOST:PORT. Gives the caller the socket and the URL that reaches it, or returns -1.
 */
int listen_open(const char *address, char **url, struct error *err);
