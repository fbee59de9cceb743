/* What the proxy reads of a connection: a head, a body, a TLS hello, and an answer's first line. */
#include "server/egress/answer.h"
#include "server/egress/chunks.h"
#include "server/egress/hello.h"
#include "server/egress/proxy_head.h"
#include "tests/unit/test.h"

#define GET "GET http://a.test/ HTTP/1.1\r\n"
#define CLOSE "Connection: close\r\n\r\n"

static const char *const heads[][2] = {
    { GET "Host: b.test\r\nproxy-authorization: x\r\nUpgrade: h2c\r\nA:  b \r\n\r\n",
      "GET / HTTP/1.1\r\nHost: a.test\r\nA: b\r\n" CLOSE },
    { "PUT HTTP://A.test:81?q HTTP/1.0\r\nContent-Length: 3\r\n\r\n",
      "PUT /?q HTTP/1.0\r\nHost: a.test:81\r\nContent-Length: 3\r\n" CLOSE },
    { GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", NULL },
    { GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", NULL },
    { GET "Content-Length: +1\r\n\r\n", NULL },
    { GET "Content-Length: 18446744073709551617\r\n\r\n", NULL },
    { GET "Content-Length : 1\r\n\r\n", NULL },
    { GET "Transfer-Encoding: gzip, chunked\r\n\r\n", NULL },
    { GET "A: b\r\n Host: b.test\r\n\r\n", NULL },
    { GET "A: b\nHost: b.test\r\n\r\n", NULL },
    { GET "A: b\rHost: b.test\r\n\r\n", NULL },
    { "GET http://a.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", NULL },
    { "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n", NULL },
    { "GET http://a.test/ x HTTP/1.1\r\n\r\n", NULL },
    { "GET https://a.test/ HTTP/1.1\r\n\r\n", NULL },
    { "TRACE http://a.test/ HTTP/1.1\r\n\r\n", NULL },
    { "connect http://a.test/ HTTP/1.1\r\n\r\n", NULL },
    { "CONNECT a.test HTTP/1.1\r\n\r\n", NULL },
    { "PRI * HTTP/2.0\r\n\r\n", NULL },
    { "\r\n\r\n", NULL },
};

TEST_EACH(a_head_is_rewritten_or_refused, LENGTH(heads))
{
    struct error err;
    struct proxy_head head;
    OWNED_BUFFER out = { 0 };
    if (proxy_head_parse(&head, slice_of(heads[run][0]), &err))
        proxy_head_forward(&head, NULL, &out);
    ck_assert_pstr_eq(out.data, heads[run][1]);
}

static const struct {
    int64_t length;
    const char *bytes;
    const char *data; /* NULL if it is broken. */
} bodies[] = {
    { 0, "GET", "" },
    { 2, "abGET", "ab" },
    { -1, "1\r\na\r\n0A\r\n0\r\n\r\n12345\r\n0\r\n\r\nGET", "a0\r\n\r\n12345" },
    { -1, "1;x\r\na\r\n0\r\n\r\n", NULL },
    { -1, "1\na\r\n0\r\n\r\n", NULL },
    { -1, "1\r\nabc0\r\n\r\n", NULL },
    { -1, "0x1\r\na\r\n0\r\n\r\n", NULL },
    { -1, "\r\n\r\n", NULL },
    { -1, "10000000000000000\r\n\r\n", NULL },
    { -1, "0\r\nHost: b.test\r\n\r\n", NULL },
};

TEST_EACH(a_body_ends_in_one_place_even_byte_by_byte, LENGTH(bodies))
{
    struct chunks chunks = chunks_begin(bodies[run].length);
    OWNED_BUFFER data = { 0 };
    struct slice unread = { bodies[run].bytes, 0 };
    while (unread.data[unread.length] != '\0') {
        bool is_data;
        unread.length++;
        size_t length = chunks_next(&chunks, unread, &is_data);
        buffer_append(&data, unread.data, is_data ? length : 0);
        unread = slice_from(unread, length);
    }
    ck_assert(chunks.ended != chunks.broken);
    ck_assert_pstr_eq(chunks.ended ? buffer_slice(&data).data : NULL, bodies[run].data);
    ck_assert(chunks.broken || slice_is(unread, "GET"));
}

static void put_vector(struct buffer *out, int width, struct slice bytes)
{
    while (width-- > 0)
        put_repeated(out, (char)(bytes.length >> 8 * width), 1);
    buffer_add(out, bytes);
}

/* In records of at most `record_bytes`. */
static struct buffer hello_with(struct slice extensions, size_t record_bytes)
{
    OWNED_BUFFER hello = { 0 };
    put_repeated(&hello, 3, 34);
    buffer_add(&hello, BYTES("\0\0\2\x13\1\1\0"));
    put_vector(&hello, 2, extensions);
    OWNED_BUFFER message = { 0 };
    buffer_puts(&message, "\1");
    put_vector(&message, 3, buffer_slice(&hello));

    struct buffer records = { 0 };
    for (size_t length; message.length > 0; buffer_consume(&message, length)) {
        length = message.length < record_bytes ? message.length : record_bytes;
        buffer_puts(&records, "\x16\3\1");
        put_vector(&records, 2, (struct slice){ message.data, length });
    }
    return records;
}

/* The extension, for a name of six bytes. */
#define NAMING(name) "\0\0\0\x0b\0\x09\0\0\6" name
#define ROW(extensions, ...)                                                                       \
    {                                                                                              \
        extensions, sizeof(extensions) - 1, __VA_ARGS__                                            \
    }

static const struct {
    const char *extensions;
    size_t length;
    const char *destination;
    enum hello_verdict verdict;
} hellos[] = {
    ROW("\0\x17\0\0" NAMING("A.test"), "a.test", HELLO_MATCHES),
    ROW("", "192.0.2.1", HELLO_MATCHES),
    ROW("", "a.test", HELLO_DIFFERS),
    ROW(NAMING("b.test"), "a.test", HELLO_DIFFERS),
    ROW(NAMING("a.test"), "192.0.2.1", HELLO_DIFFERS),
    ROW(NAMING("a.t\0.b"), "a.t", HELLO_DIFFERS),
    ROW(NAMING("a.t:80"), "a.t", HELLO_DIFFERS),
    ROW(NAMING("a.test") NAMING("b.test"), "a.test", HELLO_DIFFERS),
    ROW("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b", "a", HELLO_DIFFERS),
    ROW(NAMING("a.test") "\xfe\x0d\0\0", "a.test", HELLO_DIFFERS),
    ROW(NAMING("a.test") "\0", "a.test", HELLO_DIFFERS),
};

TEST_EACH(a_hello_is_judged_only_when_whole_however_it_is_split, 2 * LENGTH(hellos))
{
    struct error err;
    struct destination destination;
    size_t row = (size_t)run / 2;
    ck_assert(destination_parse(&destination, slice_of(hellos[row].destination), &err));
    OWNED_BUFFER hello =
        hello_with((struct slice){ hellos[row].extensions, hellos[row].length }, run % 2 ? 3 : KIB);
    for (size_t length = 0; length < hello.length; length++)
        ck_assert(hello_judge((struct slice){ hello.data, length }, &destination) ==
                  HELLO_INCOMPLETE);
    ck_assert_int_eq(hello_judge(buffer_slice(&hello), &destination), hellos[row].verdict);
}

TEST(a_record_before_the_hello_does_not_pass_for_another_protocol)
{
    const struct destination destination = { .host = "a.test" };
    ck_assert(hello_judge(BYTES("SSH-2.0"), &destination) == HELLO_NOT_TLS);
    ck_assert(hello_judge(BYTES("\x15\3\1\0\2\1\x5a"), &destination) == HELLO_DIFFERS);
}

static const char *const answers[][2] = {
    { "HTTP/1.1 200 OK\r\n", "A: b\r\n\r\nHTTP/1.1 200 OK\r\n" },
    { "HTTP/1.0 404\n", "\n" },
    { "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 200 OK\r\n",
      "\r\n" },
    { "", "SSH-2.0-OpenSSH\r\nHTTP/1.1 200 OK\r\n" },
};

TEST_EACH(the_closing_header_goes_into_the_final_answer_once, LENGTH(answers))
{
    OWNED_STRING text = xasprintf("%s%s", answers[run][0], answers[run][1]);
    struct answer whole = { 0 };
    struct answer dripped = { 0 };
    ck_assert_uint_eq(answer_scan(&whole, slice_of(text)), strlen(answers[run][0]));
    for (size_t i = 0; text[i] != '\0'; i++)
        ck_assert_uint_eq(answer_scan(&dripped, (struct slice){ text + i, 1 }),
                          i + 1 == strlen(answers[run][0]));
}
