/* Reading the objects that clients send. Every refusal names the field, and null means "not given".
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

static inline void json_drop(json_t **value)
{
    json_decref(*value);
}

#define OWNED_JSON __attribute__((cleanup(json_drop))) json_t *

/* A new object, or NULL. No text at all is an empty object. Safe on any thread. */
json_t *fields_parse(struct slice text, struct error *err);

/* A new string, with U+FFFD for bytes that are not UTF-8. */
json_t *fields_repaired_text(const char *text);
json_t *fields_time(int64_t wall_ms);

/* An integer if it is whole, so that what a client sent comes back as it was written. */
json_t *fields_plain_number(double value);

/* A new array of an object's keys. */
json_t *fields_names(json_t *object);

/* Borrowed. NULL if it is not given. */
json_t *fields_given(const json_t *object, const char *name);

/* Of a string. `data` is NULL for any other value. */
static inline struct slice fields_bytes(const json_t *value)
{
    return (struct slice){ json_string_value(value), json_string_length(value) };
}

/* Whether it is a string with no NUL in it. */
static inline bool fields_is_text(const json_t *value)
{
    return json_is_string(value) && !slice_has(fields_bytes(value), '\0');
}

/* The getters leave *out alone if the field is not given. What they give is borrowed. */
struct fields {
    json_t *object;
    const char *prefix; /* Of names in messages: "" or "limits.". */
    struct error *err;
};

/* `known` is a list of names with spaces between. */
bool fields_only(const struct fields *fields, const char *known);

bool fields_text(const struct fields *fields, const char *name, const char **out);
bool fields_required_text(const struct fields *fields, const char *name, const char **out);
bool fields_flag(const struct fields *fields, const char *name, bool *out);
bool fields_object(const struct fields *fields, const char *name, json_t **out);
bool fields_number(const struct fields *fields, const char *name, double least, double most,
                   double *out);
bool fields_whole(const struct fields *fields, const char *name, int64_t least, int64_t most,
                  int64_t *out);

/* Checks an object whose values are all text. `name` is its field, and names its limits too. */
bool fields_check_map(json_t *map, const char *name, int64_t most_entries, int64_t most_bytes,
                      struct error *err);
