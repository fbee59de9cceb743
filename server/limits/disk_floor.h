/* The free disk that is always left to the host. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * Whether `bytes` more would leave the disk that holds `fd` above the host's floor. Ask before
 * writing them: to stop only at the floor would stop every other session's writing.
 */
bool disk_floor_check(int fd, int64_t bytes, struct error *err);

/* Fails by errno: as a full server if the disk is full, or else internally, saying `what`. */
bool disk_floor_explain(const char *what, struct error *err);
