/* jtext_check and jtext_quote, against jansson. */
#include "base/utf8.h"
#include "server/json/fields.h"
#include "server/json/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/jansson_limits.h"

static void compare_check(struct slice text)
{
    struct error err;
    json_error_t cause;
    bool accepted = jtext_check(text, (struct jtext_bounds){ 100, SIZE_MAX }, &err);
    OWNED_JSON value = json_loadb(text.data, text.length, ANY_JSON, &cause);
    if (accepted)
        require(value != NULL || beyond_jansson(&cause));
    else /* jansson overlooks a raw NUL after a number or a word. */
        require(value == NULL || strstr(err.message, "max_json_depth") != NULL ||
                slice_has(text, '\0'));
}

static void compare_quote(struct slice text)
{
    OWNED_BUFFER quoted = { 0 };
    jtext_quote(&quoted, text);
    OWNED_JSON value = json_loadb(quoted.data, quoted.length, ANY_JSON, NULL);
    require(json_is_string(value));
    struct slice read = { json_string_value(value), json_string_length(value) };
    require(slice_equal(read, text) == utf8_valid(text));
}

static void fuzz(struct slice input)
{
    compare_check(input);
    compare_quote(input);
}
