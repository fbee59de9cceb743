/* What runsc is given: a root to serve, and an OCI description of the container. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define BUNDLE "/run"

/* In a session's mount namespace, from which it takes the session's files. */
bool bundle_make(int64_t shared_memory_bytes, struct error *err);
