#pragma once

#include "base/buffer.h"

enum { DIGEST_HEX_DIGITS = 64 };

/* SHA-256, in hex. Safe on any thread. */
void digest_hex(struct slice bytes, char out[DIGEST_HEX_DIGITS + 1]);
