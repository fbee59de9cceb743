/*
 * Images that a model's API will take. One that it refuses spoils the whole conversation, which
 * sends it again with every turn, so nothing that a sandbox says of an image is believed.
 */
#pragma once

#include "base/buffer.h"

enum { IMAGE_START_BYTES = 24, IMAGE_MOST_PIXELS = 8000 /* On a side. */ };

/* The MIME type of what begins with these bytes, or NULL. */
const char *image_type(struct slice start);

/* Appends `base64` without its line breaks. Returns its MIME type, or NULL if it is not fit. */
const char *image_check(struct slice base64, struct buffer *out);
