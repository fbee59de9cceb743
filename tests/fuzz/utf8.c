/* The first byte is the size of the pieces in which the rest arrives. */
#include <jansson.h>
#include <sys/param.h>

#include "base/utf8.h"
#include "tests/fuzz/fuzz.h"

static bool jansson_accepts(struct slice text)
{
    json_t *string = json_stringn(text.data, text.length);
    json_decref(string);
    return string != NULL;
}

static void fuzz(struct slice input)
{
    if (input.length == 0)
        return;
    size_t step = 1 + (unsigned char)input.data[0] % 8;
    struct slice text = slice_from(input, 1);
    OWNED_BUFFER whole = { 0 };
    utf8_repair(&whole, text, NULL);
    struct slice repaired = buffer_slice(&whole);
    require(jansson_accepts(repaired));
    require(utf8_valid(text) == jansson_accepts(text));
    require(utf8_valid(text) == slice_equal(text, repaired));

    OWNED_BUFFER joined = { 0 };
    struct utf8_carry carry = { 0 };
    for (size_t at = 0; at < text.length; at += step)
        utf8_repair(&joined, (struct slice){ text.data + at, MIN(step, text.length - at) }, &carry);
    utf8_repair(&joined, (struct slice){ carry.bytes, carry.length }, NULL);
    require(slice_equal(buffer_slice(&joined), repaired));

    size_t first = MIN(step, utf8_count(repaired));
    struct slice head = utf8_first(repaired, first);
    struct slice tail = utf8_last(repaired, utf8_count(repaired) - first);
    require(head.length + tail.length == repaired.length && jansson_accepts(head));
}
