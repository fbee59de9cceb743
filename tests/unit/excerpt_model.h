#pragma once

#include "tests/unit/test.h"

/* Checks `excerpt` against the whole `source`, which has no "[". Returns whether it was cut. */
bool assert_excerpt(struct slice excerpt, struct slice source, size_t most_chars);
