/* Command lines. */
#pragma once

#include "base/buffer.h"

/* Linux refuses a longer argument. */
#define ARGUMENT_MAX_BYTES (128 * KIB - 1)

/* Appends it as one word, after a space if `line` has any. A shell takes it as it is. */
void shell_add_word(struct buffer *line, const char *word);
