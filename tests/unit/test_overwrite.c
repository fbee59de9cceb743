#include "base/overwrite.h"
#include "tests/unit/test.h"

static void feed(struct buffer *screen, struct slice text, bool *returned)
{
    while (text.length > 0) {
        bool erases;
        struct slice piece = overwrite_next(&text, returned, &erases);
        ck_assert(piece.length > 0);
        if (erases)
            overwrite_erase(screen);
        buffer_add(screen, piece);
    }
}

static const struct {
    const char *written, *shown;
} cases[] = {
    { "plain\n", "plain\n" },
    { "10%\r20%\r30%", "30%" },
    { "\r10%\r20%\n", "20%\n" },
    { "kept\na long line\rshort", "kept\nshort" },
    { "last state\r", "last state\r" },
    { "a,b\r\n1,2\r\n", "a,b\r\n1,2\r\n" },
    { "twice\r\r\nnext", "twice\r\r\nnext" },
    { "a\rb\rc\r\nd\re\rf\r", "c\r\nf\r" },
    { "one\ntwo\n\ra\rb\033[A\rc\rd", "one\nd" },
    { "old\r\r\rnew", "new" },
    { "kept\n\r語", "kept\n語" },
};

TEST_EACH(text_after_a_return_replaces_its_line_wherever_the_writes_are_split, LENGTH(cases))
{
    struct slice text = slice_of(cases[run].written);
    for (size_t split = 0; split <= text.length; split++) {
        OWNED_BUFFER screen = { 0 };
        bool returned = false;
        feed(&screen, (struct slice){ text.data, split }, &returned);
        feed(&screen, slice_from(text, split), &returned);
        assert_holds(&screen, cases[run].shown);
    }
}

TEST(erasing_says_whether_it_found_the_start_of_the_line)
{
    OWNED_BUFFER screen = { 0 };
    ck_assert(!overwrite_erase(&screen));
    buffer_puts(&screen, "all of it");
    ck_assert(!overwrite_erase(&screen));
    buffer_puts(&screen, "one\ntwo\nthree");
    ck_assert(overwrite_erase(&screen));
    assert_holds(&screen, "one\ntwo\n");
}
