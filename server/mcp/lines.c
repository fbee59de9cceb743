#include "server/mcp/lines.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/utf8.h"

#define MOST_SCANNED_BYTES (64 * MIB)
#define MOST_BYTES (48 * KIB)
#define MOST_LINE_BYTES (4 * KIB)
#define REPLACEMENT 0xfffd

struct reader {
    int fd;
    enum { UTF8, UTF16_LITTLE, UTF16_BIG } encoding;
    unsigned char block[16 * KIB];
    size_t at, length, scanned;
    bool after_return, guessed;
};

/* The unread bytes, which are enough for a character unless the file ends. */
static struct slice unread(struct reader *reader)
{
    size_t left = reader->length - reader->at;
    if (left < 4 && reader->scanned < MOST_SCANNED_BYTES) {
        memmove(reader->block, reader->block + reader->at, left);
        reader->at = 0;
        ssize_t count = read(reader->fd, reader->block + left, sizeof reader->block - left);
        reader->length = left + (count > 0 ? (size_t)count : 0);
        reader->scanned += count > 0 ? (size_t)count : 0;
    }
    return (struct slice){ (const char *)reader->block + reader->at, reader->length - reader->at };
}

static int take_cp1252(struct reader *reader)
{
    /* From 0x80. Beyond these it is the same as Unicode. */
    static const uint16_t characters[32] =
        u"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
    size_t byte = reader->block[reader->at++];
    reader->guessed = true;
    return byte - 0x80 < LENGTH(characters) ? characters[byte - 0x80] : (int)byte;
}

static int take_utf8(struct reader *reader, struct slice bytes)
{
    size_t length = utf8_character(bytes);
    if (length == 0)
        return take_cp1252(reader);
    reader->at += length;
    return (int)utf8_decode((struct slice){ bytes.data, length });
}

static int unit_at(const struct reader *reader, size_t at)
{
    const unsigned char *pair = &reader->block[at];
    return reader->encoding == UTF16_BIG ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

static int take_utf16(struct reader *reader, struct slice bytes)
{
    enum { KIND = 0xfc00, HIGH = 0xd800, LOW = 0xdc00 };
    int unit = bytes.length >= 2 ? unit_at(reader, reader->at) : REPLACEMENT;
    int next = bytes.length >= 4 ? unit_at(reader, reader->at + 2) : 0;
    bool paired = (unit & KIND) == HIGH && (next & KIND) == LOW;
    reader->at += paired ? 4 : bytes.length >= 2 ? 2 : 1;
    if (paired)
        return 0x10000 + ((unit - HIGH) << 10) + (next - LOW);
    return (unit & KIND) == HIGH || (unit & KIND) == LOW ? REPLACEMENT : unit;
}

/* These two return -1 at the end. */

static int take(struct reader *reader)
{
    struct slice bytes = unread(reader);
    return bytes.length == 0          ? -1
           : reader->encoding == UTF8 ? take_utf8(reader, bytes)
                                      : take_utf16(reader, bytes);
}

static int next_character(struct reader *reader)
{
    int character = take(reader);
    if (character == '\n' && reader->after_return)
        character = take(reader);
    reader->after_return = character == '\r';
    return character == '\r' ? '\n' : character;
}

static void put_character(int character, struct buffer *out)
{
    static const int leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_append(out, &(char){ (char)(leads[more] | character >> 6 * more) }, 1);
    while (more-- > 0)
        buffer_append(out, &(char){ (char)(0x80 | (character >> 6 * more & 0x3f)) }, 1);
}

static bool begin(struct reader *reader, struct error *err)
{
    const unsigned char *start = reader->block;
    size_t length = unread(reader).length;
    reader->encoding = memcmp(start, "\xff\xfe", 2) == 0   ? UTF16_LITTLE
                       : memcmp(start, "\xfe\xff", 2) == 0 ? UTF16_BIG
                                                           : UTF8;
    reader->at =
        reader->encoding != UTF8 ? 2 : utf8_bom((struct slice){ (const char *)start, length });
    bool is_utf32 = length >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0;
    return (reader->encoding != UTF8 && !is_utf32) ||
           (memchr(start, 0, length) == NULL && memcmp(start, "%PDF-", 5) != 0) ||
           fail(err, ERROR_MEDIA_TYPE,
                "the file is not text, or its encoding is a rare one; open it with run_python");
}

/* False at the end of the file. `out` may be NULL. */
static bool read_line(struct reader *reader, struct buffer *out)
{
    size_t start = out != NULL ? out->length : 0;
    bool any = false;
    bool cut = false;
    int character;
    for (; (character = next_character(reader)) >= 0 && character != '\n'; any = true) {
        cut = out != NULL && out->length - start >= MOST_LINE_BYTES;
        if (out != NULL && !cut)
            put_character(character, out);
    }
    if (out != NULL && (any || character >= 0))
        buffer_puts(out, cut ? " [the rest of this line is cut]\n" : "\n");
    return any || character >= 0;
}

bool lines_read(int fd, int64_t first, int64_t most, struct buffer *out, struct error *err)
{
    struct reader reader = { .fd = fd };
    if (!begin(&reader, err))
        return false;
    int64_t count = 0;
    while (count + 1 < first && read_line(&reader, NULL))
        count++;
    while (count + 1 - first < most && out->length < MOST_BYTES && read_line(&reader, out))
        count++;

    if (reader.scanned >= MOST_SCANNED_BYTES && count < first)
        return fail(err, ERROR_TOO_LARGE,
                    "that line is too far into the file; use run_command or run_python");
    if (count < first && first > 1)
        return fail(err, ERROR_INVALID_REQUEST,
                    "`start_line` is past the end: the file has %" PRId64 " lines", count);
    if (reader.guessed)
        buffer_puts(out, "[The file is not UTF-8, and is shown as cp1252, which is a guess. In "
                         "Python, give its `encoding`.]\n");
    if (count == 0)
        buffer_puts(out, "The file is empty.\n");
    else if (next_character(&reader) >= 0 || reader.scanned >= MOST_SCANNED_BYTES)
        buffer_printf(
            out, "[Lines %" PRId64 " to %" PRId64 ". For more, give start_line %" PRId64 ".]\n",
            first, count, count + 1);
    return true;
}
