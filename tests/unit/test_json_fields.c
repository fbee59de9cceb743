#include "server/json/fields.h"
#include "tests/unit/test.h"

static const char *const bodies[][2] = {
    { "", NULL },
    { "null", NULL },
    { "\xef\xbb\xbf{\"count\": 1}", NULL },
    { "{\"text\": \"é\", \"flag\": true, \"map\": {\"k\": \"123\"}, \"count\": 1e1}", NULL },
    { "{\"text\": null, \"flag\": null, \"map\": null, \"count\": null}", NULL },
    { "[]", "must be a JSON object" },
    { "{\"flag\": true, \"flag\": true}", "duplicate" },
    { "{\"tex\": 1}", "unknown field `outer.tex`" },
    { "{\"text\": 1}", "`outer.text` must be a string" },
    { "{\"text\": \"a\\u0000\"}", "NUL" },
    { "{\"text\\u0000\": \"a\"}", "NUL" },
    { "{\"flag\": 0}", "`outer.flag` must be true or false" },
    { "{\"map\": []}", "`outer.map` must be an object" },
    { "{\"map\": {\"k\": 1}}", "`map.k` must be a string" },
    { "{\"map\": {\"k\": \"1234\"}}", "max_map_bytes" },
    { "{\"map\": {\"k\": \"\", \"l\": \"\"}}", "has 2 entries" },
    { "{\"count\": \"1\"}", "must be a number" },
    { "{\"count\": 1.5}", "whole number" },
    { "{\"count\": 0}", "allows 1 to 10" },
    { "{\"count\": 11}", "allows 1 to 10" },
    { "{\"count\": 99999999999999999999999}", "allows 1 to 10" },
    { "{\"count\": 1e999}", "overflow" },
};

TEST_EACH(a_body_is_read_or_refused_with_the_fields_name, LENGTH(bodies))
{
    struct error err;
    OWNED_JSON object = fields_parse(slice_of(bodies[run][0]), &err);
    const struct fields fields = { object, "outer.", &err };
    const char *text = NULL;
    bool flag = false;
    json_t *map = NULL;
    int64_t count = 5;
    bool read = object != NULL && fields_only(&fields, "text flag map count") &&
                fields_text(&fields, "text", &text) && fields_flag(&fields, "flag", &flag) &&
                fields_object(&fields, "map", &map) && fields_check_map(map, "map", 1, 4, &err) &&
                fields_whole(&fields, "count", 1, 10, &count);
    ck_assert(read == (bodies[run][1] == NULL));
    if (!read)
        assert_mentions(err.message, bodies[run][1]);
}

TEST(null_leaves_the_default_and_a_value_replaces_it)
{
    struct error err;
    OWNED_JSON object = fields_parse(slice_of("{\"a\": null, \"b\": 7}"), &err);
    const struct fields fields = { object, "", &err };
    int64_t value = 5;
    ck_assert(fields_whole(&fields, "a", 0, 9, &value) && value == 5);
    ck_assert(fields_whole(&fields, "b", 0, 9, &value) && value == 7);
}
