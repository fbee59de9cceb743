#include "server/egress/hello.h"

enum {
    RECORD_FIRST = 20,
    RECORD_HANDSHAKE = 22,
    RECORD_LAST = 23,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_BYTES = 34,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ENCRYPTED_HELLO = 0xfe0d,
    MOST_RECORDS = 64,
    MOST_BYTES = 32 * 1024,
};

/* Reading past the end gives nothing, and sets `broken`. */
struct reader {
    struct slice rest;
    bool broken;
};

static struct slice take(struct reader *reader, size_t length)
{
    reader->broken |= length > reader->rest.length;
    struct slice taken = { reader->rest.data, reader->broken ? 0 : length };
    reader->rest = slice_from(reader->rest, taken.length);
    return taken;
}

static size_t take_number(struct reader *reader, size_t width)
{
    struct slice bytes = take(reader, width);
    size_t number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

/* Bytes that follow their length. */
static struct reader take_vector(struct reader *reader, size_t width)
{
    struct slice bytes = take(reader, take_number(reader, width));
    return (struct reader){ bytes, reader->broken };
}

static bool is_spent(const struct reader *reader)
{
    return !reader->broken && reader->rest.length == 0;
}

static bool names(struct reader extension, const struct destination *destination)
{
    struct reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct slice name = take_vector(&list, 2).rest;
    struct destination named;
    struct error unused;
    return type == 0 && is_spent(&list) && is_spent(&extension) &&
           destination_parse(&named, name, &unused) && named.port == 0 &&
           strcmp(named.host, destination->host) == 0;
}

static bool matches(struct reader hello, const struct destination *destination)
{
    take(&hello, VERSION_AND_RANDOM_BYTES);
    take_vector(&hello, 1); /* Session, ciphers and compression. */
    take_vector(&hello, 2);
    take_vector(&hello, 1);
    struct reader extensions = is_spent(&hello) ? hello : take_vector(&hello, 2);

    bool is_named = false;
    while (!extensions.broken && extensions.rest.length > 0) {
        size_t type = take_number(&extensions, 2);
        struct reader extension = take_vector(&extensions, 2);
        if (type == EXTENSION_ENCRYPTED_HELLO ||
            (type == EXTENSION_SERVER_NAME && !names(extension, destination)))
            return false;
        is_named |= type == EXTENSION_SERVER_NAME;
    }
    return is_spent(&hello) && is_spent(&extensions) && (is_named || destination->is_address);
}

enum hello_verdict hello_judge(struct slice bytes, const struct destination *destination)
{
    /* Some servers skip records of other kinds, and would read a hello that followed them. */
    if (bytes.length > 0 && (bytes.data[0] < RECORD_FIRST || bytes.data[0] > RECORD_LAST))
        return HELLO_NOT_TLS;

    /* One message may be spread over several records. */
    OWNED_BUFFER joined = { 0 };
    struct reader records = { .rest = bytes };
    for (int count = 0; count < MOST_RECORDS && joined.length < MOST_BYTES; count++) {
        size_t type = take_number(&records, 1);
        take(&records, 2);
        buffer_add(&joined, take_vector(&records, 2).rest);
        if (records.broken)
            return HELLO_INCOMPLETE;
        if (type != RECORD_HANDSHAKE)
            break;

        struct reader message = { .rest = buffer_slice(&joined) };
        size_t kind = take_number(&message, 1);
        struct reader hello = take_vector(&message, 3);
        if (!message.broken)
            return kind == CLIENT_HELLO && is_spent(&message) && matches(hello, destination)
                       ? HELLO_MATCHES
                       : HELLO_DIFFERS;
    }
    return HELLO_DIFFERS;
}
