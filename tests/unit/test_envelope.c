#include "server/e2b/envelope.h"
#include "tests/unit/test.h"

TEST(an_envelope_has_its_kind_and_a_big_endian_length)
{
    OWNED_BUFFER payload = { 0 };
    OWNED_BUFFER out = { 0 };
    put_repeated(&payload, 'x', 0x010203);
    envelope_put(&out, ENVELOPE_END, buffer_slice(&payload));
    ck_assert_uint_eq(out.length, ENVELOPE_HEADER_BYTES + payload.length);
    ck_assert_mem_eq(out.data, "\2\0\1\2\3x", 6);
}

TEST(a_message_is_found_once_its_last_byte_is_there)
{
    const struct slice two = BYTES("\0\0\0\0\3abc\0\0\0\0\1d");
    for (size_t length = 0; length <= two.length; length++) {
        struct error err;
        struct slice message;
        ck_assert(envelope_peek((struct slice){ two.data, length }, 3, &message, &err));
        ck_assert(length < 8 ? message.data == NULL : slice_is(message, "abc"));
    }
}

TEST(an_empty_message_is_a_message)
{
    struct error err;
    struct slice message;
    ck_assert(envelope_peek(BYTES("\0\0\0\0\0"), 3, &message, &err));
    ck_assert(message.data != NULL && message.length == 0);
}

static const struct {
    char header[ENVELOPE_HEADER_BYTES + 1];
    enum error_kind kind;
} refusals[] = {
    { "\0\0\0\0\4", ERROR_TOO_LARGE },    { "\0\xff\xff\xff\xff", ERROR_TOO_LARGE },
    { "\1\0\0\0\1", ERROR_UNSUPPORTED },  { "\2\0\0\0\1", ERROR_INVALID_REQUEST },
    { "{\"a\":", ERROR_INVALID_REQUEST },
};

TEST_EACH(a_bad_header_is_refused_without_waiting_for_more, LENGTH(refusals))
{
    struct error err;
    struct slice message;
    const struct slice header = { refusals[run].header, ENVELOPE_HEADER_BYTES };
    ck_assert(!envelope_peek(header, 3, &message, &err));
    ck_assert_int_eq(err.kind, refusals[run].kind);
}
