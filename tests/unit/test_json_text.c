#include "server/json/text.h"
#include "tests/unit/test.h"

static const struct jtext_bounds BOUNDS = { .depth = 3, .values = 6 };

/* Each with a part of its refusal, or NULL. */
static const char *const texts[][2] = {
    { " {\"a\" : [true, false, null]}\r\n", NULL },
    { "[-0, 1.5e-3, 1E+9]", NULL },
    { "\"\\ud83d\\ude00 \\u0000 \\/ 語\"", NULL },
    { "[[[]]]", NULL },
    { "[[[[]]]]", "max_json_depth" },
    { "[1,2,3,4,5]", NULL },
    { "[1,2,3,4,5,6]", "max_json_values" },
    { "", "ends too early" },
    { "[\"a", "ends too early" },
    { "[1,]", "expected a value" },
    { "NaN", "expected a value" },
    { "01", "more follows" },
    { "1.e3", "expected a digit" },
    { "{a:1}", "double quotes" },
    { "{\"a\" 1}", "colon" },
    { "[1}", "comma or ]" },
    { "\"\\x41\"", "escape" },
    { "\"\\ud83d!\"", "lone surrogate" },
    { "\"\\ude00\"", "lone surrogate" },
    { "\"a\nb\"", "raw line break" },
    { "\"\xed\xa0\x80\"", "not UTF-8" },
    { "[\n\"é語\", ?]", "line 2, column 7" },
};

TEST_EACH(only_one_strict_value_within_the_bounds_passes, LENGTH(texts))
{
    struct error err;
    ck_assert(jtext_check(slice_of(texts[run][0]), BOUNDS, &err) == (texts[run][1] == NULL));
    if (texts[run][1] != NULL)
        assert_mentions(err.message, texts[run][1]);
}

TEST(quoting_escapes_controls_and_replaces_bad_bytes)
{
    OWNED_BUFFER out = { 0 };
    jtext_quote(&out, BYTES("\"\\\n\r\t\0\x1b語\xff"));
    assert_holds(&out, "\"\\\"\\\\\\n\\r\\t\\u0000\\u001b語\\ufffd\"");
}
