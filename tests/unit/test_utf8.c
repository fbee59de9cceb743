#include "base/utf8.h"
#include "tests/unit/test.h"

#define BAD "\xef\xbf\xbd"

/* What Python's bytes.decode(errors="replace") gives. */
static const char *const repairs[][2] = {
    { "aé語😀", "aé語😀" },
    { "\xed\x9f\xbf\xf4\x8f\xbf\xbf", "\xed\x9f\xbf\xf4\x8f\xbf\xbf" },
    { "\x80z", BAD "z" },
    { "\xc0\xafz", BAD BAD "z" },
    { "\xe0\x9f\xbfz", BAD BAD BAD "z" },
    { "\xed\xa0\x80z", BAD BAD BAD "z" },
    { "\xf0\x8f\xbf\xbfz", BAD BAD BAD BAD "z" },
    { "\xf4\x90\x80\x80z", BAD BAD BAD BAD "z" },
    { "\xf5\xffz", BAD BAD "z" },
    { "\xe8\xaaz", BAD "z" },
    { "\xf0\x9f\x98\xf0\x9f\x98\x80", BAD "😀" },
};

TEST_EACH(repair_is_the_same_wherever_the_bytes_are_split, LENGTH(repairs))
{
    struct slice text = slice_of(repairs[run][0]);
    ck_assert(utf8_valid(text) == slice_is(text, repairs[run][1]));
    for (size_t first = 0; first <= text.length; first++) {
        for (size_t second = first; second <= text.length; second++) {
            OWNED_BUFFER out = { 0 };
            struct utf8_carry carry = { 0 };
            utf8_repair(&out, (struct slice){ text.data, first }, &carry);
            utf8_repair(&out, (struct slice){ text.data + first, second - first }, &carry);
            utf8_repair(&out, slice_from(text, second), &carry);
            assert_holds(&out, repairs[run][1]);
        }
    }
}

TEST_EACH(repair_is_the_same_however_many_faults_come_before, LENGTH(repairs))
{
    OWNED_BUFFER faults = { 0 };
    OWNED_BUFFER marks = { 0 };
    for (int count = 0; count < 600; count++) {
        OWNED_STRING text = xasprintf("%s%s", buffer_slice(&faults).data, repairs[run][0]);
        OWNED_STRING wanted = xasprintf("%s%s", buffer_slice(&marks).data, repairs[run][1]);
        OWNED_BUFFER out = { 0 };
        utf8_repair(&out, slice_of(text), NULL);
        assert_holds(&out, wanted);
        buffer_puts(&faults, "\xff");
        buffer_puts(&marks, BAD);
    }
}

TEST(a_character_cut_off_at_the_end_is_malformed_without_a_carry)
{
    OWNED_BUFFER out = { 0 };
    utf8_repair(&out, slice_of("a\xf0\x9f\x98"), NULL);
    assert_holds(&out, "a" BAD);
}

TEST(counting_and_cutting_go_by_characters)
{
    struct slice text = slice_of("aé語😀");
    ck_assert_uint_eq(utf8_count(text), 4);
    ck_assert(slice_is(utf8_first(text, 0), "") && slice_is(utf8_first(text, 2), "aé"));
    ck_assert(slice_is(utf8_last(text, 0), "") && slice_is(utf8_last(text, 2), "語😀"));
    ck_assert(slice_equal(utf8_first(text, 5), text) && slice_equal(utf8_last(text, 5), text));

    const size_t boundaries[] = { 0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10 };
    for (size_t offset = 0; offset <= text.length; offset++)
        ck_assert_uint_eq(utf8_boundary(text, offset), boundaries[offset]);
}
