#include "base/utf8.h"

static const char REPLACEMENT[] = "\xef\xbf\xbd";

static bool continues(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/*
 * How many of the first bytes can belong to one character, and in *needed how many it has in all.
 * The second byte's range is what excludes overlong forms, surrogates and values past U+10FFFF.
 */
static size_t measure(struct slice text, size_t *needed)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned char lead = bytes[0];
    *needed = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;

    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (text.length < 2 || bytes[1] < low || bytes[1] > high)
        return 1;
    size_t length = 2;
    while (length < *needed && length < text.length && continues(text.data[length]))
        length++;
    return length;
}

size_t utf8_character(struct slice text)
{
    size_t needed = 0;
    return text.length > 0 && measure(text, &needed) == needed ? needed : 0;
}

static size_t valid_length(struct slice text)
{
    size_t at = 0;
    while (at < text.length) {
        size_t step =
            (unsigned char)text.data[at] < 0x80 ? 1 : utf8_character(slice_from(text, at));
        if (step == 0)
            break;
        at += step;
    }
    return at;
}

bool utf8_valid(struct slice text)
{
    return valid_length(text) == text.length;
}

uint32_t utf8_decode(struct slice character)
{
    const unsigned char *bytes = (const unsigned char *)character.data;
    uint32_t point = character.length == 1 ? bytes[0] : bytes[0] & (0x7fU >> character.length);
    for (size_t i = 1; i < character.length; i++)
        point = point << 6 | (bytes[i] & 0x3fU);
    return point;
}

size_t utf8_bom(struct slice text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return slice_starts_with(text, mark) ? strlen(mark) : 0;
}

/* Feeds the carried character until it is whole or broken. Returns the rest of the text. */
static struct slice finish_carried(struct buffer *out, struct slice text, struct utf8_carry *carry)
{
    while (carry->length > 0 && text.length > 0) {
        carry->bytes[carry->length++] = text.data[0];
        size_t needed;
        if (measure((struct slice){ carry->bytes, carry->length }, &needed) < carry->length) {
            buffer_puts(out, REPLACEMENT);
            carry->length = 0;
            break;
        }
        text = slice_from(text, 1);
        if (carry->length == needed) {
            buffer_append(out, carry->bytes, needed);
            carry->length = 0;
        }
    }
    return text;
}

/*
 * Takes bytes that are ASCII or a fault by themselves, as nearly all of binary data is. Without a
 * branch between the two, which would be mispredicted at every other byte.
 */
static struct slice repair_singles(struct buffer *out, struct slice text)
{
    enum { MOST_BYTES = 256, WIDTH = sizeof REPLACEMENT - 1 };
    if (text.length < 2)
        return text;
    char *room = buffer_reserve(out, WIDTH * MOST_BYTES);
    size_t at = 0;
    size_t written = 0;
    for (; at < MOST_BYTES && at + 1 < text.length; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if ((byte >= 0xc2) & continues(text.data[at + 1]))
            break;
        const char firsts[] = { (char)byte, REPLACEMENT[0] };
        memcpy(room + written, REPLACEMENT, WIDTH);
        room[written] = firsts[byte >> 7];
        written += 1 + (WIDTH - 1) * (byte >> 7);
    }
    buffer_commit(out, written);
    return slice_from(text, at);
}

void utf8_repair(struct buffer *out, struct slice text, struct utf8_carry *carry)
{
    if (carry != NULL)
        text = finish_carried(out, text, carry);
    while (text.length > 0) {
        size_t valid = valid_length(text);
        buffer_append(out, text.data, valid);
        text = repair_singles(out, slice_from(text, valid));
        if (text.length == 0)
            return;

        size_t needed;
        size_t partial = measure(text, &needed);
        if (partial == needed)
            continue;
        if (carry != NULL && partial == text.length) {
            memcpy(carry->bytes, text.data, partial);
            carry->length = (unsigned char)partial;
            return;
        }
        buffer_puts(out, REPLACEMENT);
        text = slice_from(text, partial > 0 ? partial : 1);
    }
}

size_t utf8_count(struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += !continues(text.data[i]);
    return count;
}

struct slice utf8_first(struct slice text, size_t characters)
{
    size_t end = 0;
    while (end < text.length && (continues(text.data[end]) || characters-- > 0))
        end++;
    return (struct slice){ text.data, end };
}

struct slice utf8_last(struct slice text, size_t characters)
{
    size_t start = text.length;
    while (start > 0 && characters > 0)
        characters -= !continues(text.data[--start]);
    return slice_from(text, start);
}

size_t utf8_boundary(struct slice text, size_t offset)
{
    for (int i = 0; i < 3 && offset > 0 && offset < text.length && continues(text.data[offset]);
         i++)
        offset--;
    return offset;
}
