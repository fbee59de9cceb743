#include "sandbox/wire.h"
#include "tests/unit/test.h"

TEST(numbers_are_little_endian_and_bytes_follow_their_length)
{
    OWNED_BUFFER out = { 0 };
    wire_put_number(&out, 0x0102);
    wire_put_bytes(&out, BYTES("a\0"));
    ck_assert(slice_equal(buffer_slice(&out), BYTES("\2\1\0\0\0\0\0\0\2\0\0\0\0\0\0\0a\0")));
}

TEST(only_a_message_of_exactly_its_fields_is_finished)
{
    OWNED_BUFFER out = { 0 };
    wire_put_number(&out, UINT64_MAX);
    wire_put_bytes(&out, slice_of("text"));
    size_t exact = out.length;
    buffer_puts(&out, "more");
    for (size_t length = 0; length <= out.length; length++) {
        struct wire wire = { .rest = { out.data, length } };
        ck_assert_uint_eq(wire_number(&wire), length >= 8 ? UINT64_MAX : 0);
        ck_assert(slice_is(wire_bytes(&wire), length >= exact ? "text" : ""));
        ck_assert(wire_finished(&wire) == (length == exact));
        ck_assert(wire_has_more(&wire) == (length > exact));
    }
}

TEST(a_huge_length_breaks_the_message_for_good)
{
    OWNED_BUFFER out = { 0 };
    wire_put_number(&out, UINT64_MAX);
    wire_put_number(&out, 7);
    struct wire wire = { .rest = buffer_slice(&out) };
    ck_assert_uint_eq(wire_bytes(&wire).length, 0);
    ck_assert_uint_eq(wire_number(&wire), 0);
    ck_assert(wire.broken);
}

TEST(clipping_splits_no_character_and_counts_those_cut)
{
    OWNED_BUFFER out = { 0 };
    wire_put_clipped(&out, slice_of("一二三四五六"), 4);
    wire_put_clipped(&out, slice_of("12345678"), 4);
    struct wire wire = { .rest = buffer_slice(&out) };
    struct clipped cut = wire_clipped(&wire);
    struct clipped whole = wire_clipped(&wire);
    ck_assert(slice_is(cut.head, "一") && cut.cut_chars == 3 && slice_is(cut.tail, "五六"));
    ck_assert(slice_is(whole.head, "12345678") && whole.cut_chars == 0 && whole.tail.length == 0);
}
