#include "base/utf8.h"
#include "server/output/excerpt.h"
#include "tests/unit/excerpt_model.h"

static bool excerpt_of(struct slice source, size_t keep_bytes, size_t most, struct buffer *out)
{
    struct text text = { 0 };
    text_set(&text, (struct clipped){ source, 0, slice_of("") }, keep_bytes);
    bool cut = text_excerpt(&text, most, out);
    text_drop(&text);
    return cut;
}

TEST(text_is_cut_only_past_the_cap)
{
    OWNED_BUFFER whole = { 0 };
    OWNED_BUFFER cut = { 0 };
    ck_assert(!excerpt_of(slice_of("一二三四"), 100, 4, &whole));
    assert_holds(&whole, "一二三四");
    ck_assert(excerpt_of(slice_of("一二三四五"), 100, 4, &cut));
    assert_holds(&cut, "一二\n[... 1 characters cut ...]\n四五");
}

TEST_EACH(an_excerpt_is_a_head_and_a_tail_and_an_exact_count, 3)
{
    random_seed(run);
    for (int i = 0; i < 500; i++) {
        OWNED_BUFFER source = { 0 };
        OWNED_BUFFER out = { 0 };
        size_t most = 1 + random_below(200);
        random_text(&source, random_below(600));
        bool cut = excerpt_of(buffer_slice(&source), 2 * most + 8, most, &out);
        ck_assert(cut == assert_excerpt(buffer_slice(&out), buffer_slice(&source), most));
    }
}

TEST(a_claimed_cut_cannot_overflow_or_break_the_cap)
{
    struct text text = { 0 };
    OWNED_BUFFER end = { 0 };
    OWNED_BUFFER out = { 0 };
    put_repeated(&end, 'x', 500);
    text_set(&text, (struct clipped){ buffer_slice(&end), UINT64_MAX, buffer_slice(&end) }, 400);
    ck_assert(text_excerpt(&text, 100, &out));
    ck_assert_uint_le(utf8_count(buffer_slice(&out)), 100);
    ck_assert(out.data[0] == 'x' && out.data[out.length - 1] == 'x');
    text_drop(&text);
}
