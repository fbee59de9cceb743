#include "server/json/fields.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "server/json/text.h"
#include "server/limits/limits.h"

json_t *fields_parse(struct slice text, struct error *err)
{
    text = slice_from(text, utf8_bom(text));
    if (text.length == 0)
        return json_object();

    /* First, because a tree can take seventy times the memory of its text. */
    struct jtext_bounds bounds = { (size_t)limits.max_json_depth, (size_t)limits.max_json_values };
    if (!jtext_check(text, bounds, err))
        return NULL;

    json_error_t cause;
    OWNED_JSON value = json_loadb(text.data, text.length,
                                  JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL |
                                      JSON_REJECT_DUPLICATES,
                                  &cause);
    if (value == NULL)
        error_set(err, ERROR_INVALID_JSON, "the JSON is refused at line %d, column %d: %s",
                  cause.line, cause.column, cause.text);
    else if (json_is_null(value))
        return json_object();
    else if (!json_is_object(value))
        error_set(err, ERROR_INVALID_REQUEST, "the body must be a JSON object");
    else
        return json_incref(value);
    return NULL;
}

json_t *fields_repaired_text(const char *text)
{
    OWNED_BUFFER repaired = { 0 };
    utf8_repair(&repaired, slice_of(text), NULL);
    return json_string(buffer_slice(&repaired).data);
}

json_t *fields_time(int64_t wall_ms)
{
    char text[CLOCK_TEXT_BYTES];
    clock_format(wall_ms, text);
    return json_string(text);
}

json_t *fields_plain_number(double value)
{
    return value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

json_t *fields_names(json_t *object)
{
    json_t *names = json_array();
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        json_array_append_new(names, json_string(name));
    return names;
}

bool fields_only(const struct fields *fields, const char *known)
{
    const char *name;
    json_t *value;
    json_object_foreach (fields->object, name, value) {
        if (!slice_has_word(slice_of(known), ' ', slice_of(name)))
            return fail(fields->err, ERROR_INVALID_REQUEST, "unknown field `%s%.100s`; %s%s",
                        fields->prefix, name,
                        known[0] != '\0' ? "the fields are: " : "none is expected", known);
    }
    return true;
}

json_t *fields_given(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool wrong_type(const struct fields *fields, const char *name, const char *expected)
{
    return fail(fields->err, ERROR_INVALID_REQUEST, "`%s%.100s` must be %s", fields->prefix, name,
                expected);
}

static bool check_text(const struct fields *fields, const char *name, json_t *value)
{
    if (!json_is_string(value))
        return wrong_type(fields, name, "a string");
    return fields_is_text(value) || wrong_type(fields, name, "free of NUL characters (\\u0000)");
}

bool fields_text(const struct fields *fields, const char *name, const char **out)
{
    json_t *value = fields_given(fields->object, name);
    if (value == NULL)
        return true;
    if (!check_text(fields, name, value))
        return false;
    *out = json_string_value(value);
    return true;
}

bool fields_required_text(const struct fields *fields, const char *name, const char **out)
{
    *out = NULL;
    return fields_text(fields, name, out) &&
           (*out != NULL ||
            fail(fields->err, ERROR_INVALID_REQUEST, "`%s%s` is missing", fields->prefix, name));
}

bool fields_flag(const struct fields *fields, const char *name, bool *out)
{
    json_t *value = fields_given(fields->object, name);
    if (json_is_boolean(value))
        *out = json_is_true(value);
    return value == NULL || json_is_boolean(value) || wrong_type(fields, name, "true or false");
}

bool fields_object(const struct fields *fields, const char *name, json_t **out)
{
    json_t *value = fields_given(fields->object, name);
    if (json_is_object(value))
        *out = value;
    return value == NULL || json_is_object(value) || wrong_type(fields, name, "an object");
}

bool fields_number(const struct fields *fields, const char *name, double least, double most,
                   double *out)
{
    json_t *value = fields_given(fields->object, name);
    if (value == NULL)
        return true;
    if (!json_is_number(value))
        return wrong_type(fields, name, "a number");
    double number = json_number_value(value);
    if (number < least || number > most)
        return fail(fields->err, ERROR_INVALID_REQUEST,
                    "`%s%s` is %.15g, but this server allows %.15g to %.15g", fields->prefix, name,
                    number, least, most);
    *out = number;
    return true;
}

bool fields_whole(const struct fields *fields, const char *name, int64_t least, int64_t most,
                  int64_t *out)
{
    double number = (double)*out;
    if (!fields_number(fields, name, (double)least, (double)most, &number))
        return false;
    if (number != floor(number))
        return wrong_type(fields, name, "a whole number");
    *out = (int64_t)number;
    return true;
}

bool fields_check_map(json_t *map, const char *name, int64_t most_entries, int64_t most_bytes,
                      struct error *err)
{
    OWNED_STRING prefix = xasprintf("%s.", name);
    const struct fields entries = { map, prefix, err };
    const char *key;
    json_t *value;
    size_t bytes = 0;
    json_object_foreach (map, key, value) {
        if (!check_text(&entries, key, value))
            return false;
        bytes += strlen(key) + json_string_length(value);
    }
    if (json_object_size(map) > (size_t)most_entries)
        return fail(err, ERROR_INVALID_REQUEST,
                    "`%s` has %zu entries, but the limit is %" PRId64 " (max_%s_%s)", name,
                    json_object_size(map), most_entries, name,
                    strcmp(name, "env") == 0 ? "entries" : "keys");
    if (bytes > (size_t)most_bytes)
        return fail(err, ERROR_INVALID_REQUEST,
                    "`%s` holds %zu bytes, but the limit is %" PRId64 " (max_%s_bytes)", name,
                    bytes, most_bytes, name);
    return true;
}
