/* Bytes as JSON carries them: padded base64, on one line. */
#pragma once

#include "base/buffer.h"

void base64_append(struct buffer *out, struct slice bytes);

/* A NUL must follow the text. */
bool base64_is_valid(struct slice text);
