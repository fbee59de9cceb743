#include "server/mcp/lines.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/utf8.h"

#define MOST_SCANNED_BYTES (256 * MIB)
#define MOST_BYTES (48 * KIB)
#define MOST_LINE_BYTES (4 * KIB)

struct reader {
    int fd;
    enum { BYTES, UTF16_LITTLE, UTF16_BIG } encoding;
    unsigned char block[16 * KIB];
    size_t at, length, scanned;
    bool after_return;
};

/* These three return -1 at the end. */

static int next_byte(struct reader *reader)
{
    if (reader->at == reader->length) {
        ssize_t count = reader->scanned < MOST_SCANNED_BYTES
                            ? read(reader->fd, reader->block, sizeof reader->block)
                            : 0;
        if (count <= 0)
            return -1;
        reader->at = 0;
        reader->scanned += reader->length = (size_t)count;
    }
    return reader->block[reader->at++];
}

static int next_unit(struct reader *reader)
{
    int first = next_byte(reader);
    if (reader->encoding == BYTES || first < 0)
        return first;
    int second = next_byte(reader);
    return second < 0                      ? -1
           : reader->encoding == UTF16_BIG ? first << 8 | second
                                           : second << 8 | first;
}

/* A byte, or of UTF-16 a whole character. */
static int next_character(struct reader *reader)
{
    int unit = next_unit(reader);
    if (unit == '\n' && reader->after_return)
        unit = next_unit(reader);
    reader->after_return = unit == '\r';
    if (unit < 0xd800 || unit > 0xdbff)
        return unit == '\r' ? '\n' : unit;
    int low = next_unit(reader);
    return low >= 0xdc00 && low <= 0xdfff ? 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00)
                                          : 0xfffd;
}

static void put_character(const struct reader *reader, int character, struct buffer *out)
{
    static const int leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = reader->encoding == BYTES
                   ? 0
                   : (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_append(out, &(char){ (char)(leads[more] | character >> 6 * more) }, 1);
    while (more-- > 0)
        buffer_append(out, &(char){ (char)(0x80 | (character >> 6 * more & 0x3f)) }, 1);
}

static bool begin(struct reader *reader, struct error *err)
{
    const unsigned char *start = reader->block;
    (void)next_byte(reader);
    reader->encoding = memcmp(start, "\xff\xfe", 2) == 0   ? UTF16_LITTLE
                       : memcmp(start, "\xfe\xff", 2) == 0 ? UTF16_BIG
                                                           : BYTES;
    reader->at = reader->encoding != BYTES ? 2 : memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return reader->encoding != BYTES ||
           (memchr(start, 0, reader->length) == NULL && memcmp(start, "%PDF-", 5) != 0) ||
           fail(err, ERROR_MEDIA_TYPE, "the file is not text; open it with run_python");
}

/* False at the end of the file. `out` may be NULL. */
static bool read_line(struct reader *reader, struct buffer *out)
{
    size_t start = out != NULL ? out->length : 0;
    bool any = false;
    bool cut = false;
    int character;
    for (; (character = next_character(reader)) >= 0 && character != '\n'; any = true) {
        if (out == NULL || cut)
            continue;
        cut = out->length - start >= MOST_LINE_BYTES &&
              (reader->encoding != BYTES || (character & 0xc0) != 0x80 ||
               out->length - start > MOST_LINE_BYTES + 3);
        if (!cut)
            put_character(reader, character, out);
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
    if (!utf8_valid(buffer_slice(out)))
        buffer_puts(out, "[The file is not UTF-8, so some characters are wrong here. In Python, "
                         "give its encoding, such as cp1252.]\n");
    if (count == 0)
        buffer_puts(out, "The file is empty.\n");
    else if (next_character(&reader) >= 0)
        buffer_printf(
            out, "[Lines %" PRId64 " to %" PRId64 ". For more, give start_line %" PRId64 ".]\n",
            first, count, count + 1);
    return true;
}
