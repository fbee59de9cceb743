#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { ANY_JSON = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL };

/* Whether jansson gave up on something that JSON allows, and so has no opinion. */
static inline bool beyond_jansson(const json_error_t *cause)
{
    return json_error_code(cause) == json_error_numeric_overflow ||
           json_error_code(cause) == json_error_null_byte_in_key;
}
