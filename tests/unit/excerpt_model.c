#include "tests/unit/excerpt_model.h"

#include "base/utf8.h"

/* Under a smaller cap, the marker comes on top. */
enum { ROOMY_CHARS = 88, MARKER_CHARS = 44 };

bool assert_excerpt(struct slice excerpt, struct slice source, size_t most_chars)
{
    size_t total = utf8_count(source);
    if (total <= most_chars) {
        ck_assert(slice_equal(excerpt, source));
        return false;
    }
    const char *marker = strstr(excerpt.data, "\n[");
    ck_assert(marker != NULL);
    size_t head = utf8_count((struct slice){ excerpt.data, (size_t)(marker - excerpt.data) });
    const char *marker_end = strstr(marker, "]\n");
    ck_assert(marker_end != NULL);
    size_t tail = utf8_count(slice_of(marker_end + 2));

    OWNED_BUFFER expected = { 0 };
    buffer_add(&expected, utf8_first(source, head));
    buffer_printf(&expected, "\n[... %zu characters cut ...]\n", total - head - tail);
    buffer_add(&expected, utf8_last(source, tail));
    assert_holds(&expected, excerpt.data);
    ck_assert(head == tail || head == tail + 1);
    ck_assert_uint_eq(head + tail, most_chars - (most_chars >= ROOMY_CHARS ? MARKER_CHARS : 0));
    return true;
}
