/* multipart/form-data (RFC 7578), read as it arrives. The caller holds all the bytes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* For one part's headers, and for what precedes the first part or follows the last. */
#define MULTIPART_MAX_FRAMING_BYTES (32 * KIB)

struct multipart {
    char *name, *filename; /* Of the part in hand. Any bytes; `filename` may be NULL. */

    /* The rest is its own. */
    enum { MULTIPART_AT_START, MULTIPART_AT_HEADERS, MULTIPART_IN_PART, MULTIPART_AT_END } phase;
    char *delimiter;
    size_t trailing_bytes;
};

enum multipart_step {
    MULTIPART_MORE, /* Offer what is left of the input again, with more after it. */
    MULTIPART_BEGIN,
    MULTIPART_DATA,
    MULTIPART_END, /* Of a part, which is now known to be whole. */
    MULTIPART_FAILED,
};

bool multipart_is_form(const char *content_type);

/* Drop it either way. */
bool multipart_init(struct multipart *form, const char *content_type, struct error *err);
void multipart_drop(struct multipart *form);

/* Takes what it has read off *input. With MULTIPART_DATA, *data is a piece of that. */
enum multipart_step multipart_read(struct multipart *form, struct slice *input, struct slice *data,
                                   struct error *err);

/* Once the body has ended and multipart_read wants more: whether that was all of the form. */
bool multipart_check_whole(const struct multipart *form, struct error *err);
