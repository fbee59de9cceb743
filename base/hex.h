/* Hex digits, and the random ones that ids and keys are made of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Writes `digits` random hex digits, at most 64, and a NUL. From the kernel; cannot fail. */
void random_hex(char *out, size_t digits);

/* Whether random_hex could have written it. */
bool hex_is_id(const char *text, size_t digits);

/* Writes 2 * length lower-case digits and a NUL. */
void hex_encode(char *out, const void *data, size_t length);

/* The digit's value, or -1. */
int hex_value(char digit);
