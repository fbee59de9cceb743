#include "tests/unit/test.h"

TEST(an_empty_buffer_reads_as_an_empty_string)
{
    struct buffer buffer = { 0 };
    assert_holds(&buffer, "");
    OWNED_STRING taken = buffer_take(&buffer);
    ck_assert_str_eq(taken, "");
}

TEST(taking_after_consuming_gives_the_rest_to_free)
{
    struct buffer buffer = { 0 };
    buffer_printf(&buffer, "%s %d", "skip keep", 7);
    buffer_consume(&buffer, 5);
    OWNED_STRING taken = buffer_take(&buffer);
    ck_assert_str_eq(taken, "keep 7");
    ck_assert_uint_eq(buffer.length, 0);
}

TEST(a_buffer_used_as_a_queue_does_not_grow)
{
    OWNED_BUFFER buffer = { 0 };
    buffer_puts(&buffer, "x");
    for (int i = 0; i < 10000; i++) {
        put_repeated(&buffer, 'x', 100);
        buffer_consume(&buffer, 100);
    }
    ck_assert_uint_lt(buffer.capacity + buffer.consumed, 4 * KIB);
}

TEST_EACH(any_operations_match_a_plain_array, 3)
{
    static char model[64 * KIB];
    size_t length = 0;
    OWNED_BUFFER buffer = { 0 };
    random_seed(run);
    for (int step = 0; step < 2000; step++) {
        size_t some = random_below(length + 1);
        if (random_below(3) > 0 && length < sizeof model / 2) {
            size_t added = random_below(700);
            memset(model + length, step, added);
            buffer_append(&buffer, model + length, added);
            length += added;
        } else if (random_below(2) == 0) {
            buffer_consume(&buffer, some);
            length -= some;
            memmove(model, model + some, length);
        } else {
            buffer_truncate(&buffer, some);
            length = some;
        }
        struct slice held = buffer_slice(&buffer);
        ck_assert(slice_equal(held, (struct slice){ model, length }) && held.data[length] == '\0');
    }
}

TEST(splitting_keeps_empty_parts_and_ends_with_the_rest)
{
    struct slice rest = slice_of("a,,bc");
    ck_assert(slice_is(slice_split(&rest, ','), "a"));
    ck_assert(slice_is(slice_split(&rest, ','), ""));
    ck_assert(slice_is(slice_split(&rest, ','), "bc"));
    ck_assert_uint_eq(rest.length, 0);
}

TEST(only_a_whole_word_is_found)
{
    ck_assert(slice_has_word(slice_of("code env"), ' ', slice_of("env")));
    ck_assert(!slice_has_word(slice_of("code env"), ' ', slice_of("cod")));
    ck_assert(!slice_has_word(slice_of("code env"), ' ', slice_of("code env")));
}

TEST(a_list_has_no_empty_items)
{
    OWNED_BUFFER seen = { 0 };
    for (struct slice rest = slice_of(" a,,bc \t, d,"), item;
         slice_next_item(&rest, LIST_SEPARATORS, &item);)
        buffer_printf(&seen, "<%.*s>", (int)item.length, item.data);
    assert_holds(&seen, "<a><bc><d>");
}
