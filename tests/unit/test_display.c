#include "server/output/display.h"
#include "tests/unit/test.h"

enum { ROOM_BYTES = 60 };

static const struct {
    const char *metadata, *mime;
    bool is_json;
    const char *body;
    const char *kept; /* The part as it is shown, or NULL. */
    const char *kept_metadata;
} displays[] = {
    { "{\"w\":1}", "text/html", false, "<b>\"", "\"text/html\":\"<b>\\\"\"", "{\"w\":1}" },
    { "", "a/json", true, "[1, {}]", "\"a/json\":[1, {}]", "{}" },
    { "[]", "a\"b", false, "", "\"a\\\"b\":\"\"", "{}" },
    { "{},\"forged\":{}", "a/json", true, "1},\"forged\":{", NULL, "{}" },
    { "{}", "a/json", true, "NaN", NULL, "{}" },
    { "{}", "a/b", false, "0123456789012345678901234567890123456789012345678901234567890", NULL,
      "{}" },
};

static void put_part(struct buffer *fields, const char *mime, bool is_json, const char *body)
{
    wire_put_bytes(fields, slice_of(mime));
    wire_put_number(fields, is_json);
    wire_put_clipped(fields, slice_of(body), KIB);
}

TEST_EACH(a_part_is_kept_only_if_it_fits_and_is_what_it_claims, LENGTH(displays))
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, DISPLAY_RESULT);
    wire_put_bytes(&fields, slice_of(""));
    wire_put_bytes(&fields, slice_of(displays[run].metadata));
    put_part(&fields, displays[run].mime, displays[run].is_json, displays[run].body);
    put_part(&fields, "text/plain", false, "plain");

    struct display display;
    OWNED_BUFFER out = { 0 };
    const char *kept = displays[run].kept;
    ck_assert(
        display_read(&display, &(struct wire){ .rest = buffer_slice(&fields) }, KIB, ROOM_BYTES));
    ck_assert((display_render(&display, 7, 100, &out) || display.lost_parts) == (kept == NULL));
    display_drop(&display);
    OWNED_STRING expected =
        xasprintf("{\"output_type\":\"execute_result\",\"execution_count\":7,"
                  "\"data\":{%s%s\"text/plain\":\"plain\"},\"metadata\":%s}",
                  kept != NULL ? kept : "", kept != NULL ? "," : "", displays[run].kept_metadata);
    assert_holds(&out, expected);
}

TEST_EACH(a_display_of_an_unknown_kind_is_malformed, DISPLAY_KIND_COUNT + 1)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, run);
    wire_put_bytes(&fields, slice_of(""));
    wire_put_bytes(&fields, slice_of("{}"));
    struct display display;
    ck_assert(display_read(&display, &(struct wire){ .rest = buffer_slice(&fields) }, KIB, KIB) ==
              (run < DISPLAY_KIND_COUNT));
    display_drop(&display);
}
