#include "sandbox/wire.h"

#include <endian.h>

#include "base/utf8.h"

void wire_put_number(struct buffer *out, uint64_t number)
{
    number = htole64(number);
    buffer_append(out, &number, sizeof number);
}

void wire_put_bytes(struct buffer *out, struct slice bytes)
{
    wire_put_number(out, bytes.length);
    buffer_add(out, bytes);
}

void wire_put_clipped(struct buffer *out, struct slice text, size_t keep_bytes)
{
    size_t head_end = text.length;
    size_t tail_start = text.length;
    if (text.length / 2 > keep_bytes) {
        head_end = utf8_boundary(text, keep_bytes);
        tail_start = utf8_boundary(text, text.length - keep_bytes);
    }
    wire_put_bytes(out, (struct slice){ text.data, head_end });
    wire_put_number(out, utf8_count((struct slice){ text.data + head_end, tail_start - head_end }));
    wire_put_bytes(out, slice_from(text, tail_start));
}

static struct slice take(struct wire *wire, uint64_t length)
{
    if (length > wire->rest.length)
        wire->broken = true;
    if (wire->broken)
        return slice_of("");
    struct slice taken = { wire->rest.data, length };
    wire->rest = slice_from(wire->rest, length);
    return taken;
}

uint64_t wire_number(struct wire *wire)
{
    uint64_t number = 0;
    struct slice bytes = take(wire, sizeof number);
    memcpy(&number, bytes.data, bytes.length);
    return le64toh(number);
}

struct slice wire_bytes(struct wire *wire)
{
    return take(wire, wire_number(wire));
}

struct clipped wire_clipped(struct wire *wire)
{
    struct clipped text;
    text.head = wire_bytes(wire);
    text.cut_chars = wire_number(wire);
    text.tail = wire_bytes(wire);
    return text;
}
