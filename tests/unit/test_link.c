#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sandbox/link.h"
#include "sandbox/protocol.h"
#include "tests/unit/outside.h"
#include "tests/unit/test.h"

enum { REFUSED_STREAM = 9, MALFORMED_TYPE = MESSAGE_END };

static struct link near, far;
static int far_fd;
static int64_t most_bytes = 8 * MIB;
static struct {
    struct buffer order, last; /* The streams of the messages so far, and the last one's fields. */
    int breaks;
    const char *why;
} heard;

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return stream == REFUSED_STREAM ? -1 : most_bytes;
}

static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    buffer_printf(&heard.order, "%u", stream);
    buffer_truncate(&heard.last, 0);
    buffer_add(&heard.last, fields->rest);
    return type != MALFORMED_TYPE;
}

static void on_broken(struct link *link, const char *why)
{
    heard.breaks++;
    heard.why = why;
}

static const struct link_events events = { .admit = admit,
                                           .message = on_message,
                                           .broken = on_broken };

/* The far end stays a bare socket until a test opens `far` on it. */
static void open_near(void)
{
    int ends[2];
    ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&near, ends[0], &events);
    far_fd = ends[1];
}

static void turn(int times)
{
    while (times-- > 0)
        outside_turn();
}

static void put_frame(struct buffer *out, struct link_header header, char fill)
{
    struct link_header sent = { htole32(header.length), htole32(header.stream),
                                htole16(header.type), htole16(header.more) };
    buffer_append(out, &sent, sizeof sent);
    put_repeated(out, fill, header.length);
}

static void send_raw(struct slice bytes)
{
    ck_assert_int_eq(write(far_fd, bytes.data, bytes.length), (ssize_t)bytes.length);
    turn(4);
}

static const size_t sizes[] = {
    0, 1, LINK_FRAME_BYTES, LINK_FRAME_BYTES + 1, LINK_WINDOW_BYTES, 3 * MIB + 5,
};

TEST_EACH(a_message_of_any_size_arrives_whole, LENGTH(sizes))
{
    OWNED_BUFFER message = { 0 };
    random_text(&message, sizes[run]);
    buffer_truncate(&message, sizes[run]);
    open_near();
    link_open(&far, far_fd, &events);
    link_send(&near, 1, MESSAGE_TEXT, buffer_slice(&message));
    link_retire(&near, 1);
    turn(2000);
    assert_holds(&heard.order, "1");
    ck_assert(slice_equal(buffer_slice(&heard.last), buffer_slice(&message)));
    ck_assert(list_empty(&near.streams) && heard.breaks == 0);
}

TEST(a_stalled_stream_holds_up_only_itself)
{
    static const char large[2 * MIB];
    open_near();
    link_send(&near, 1, MESSAGE_TEXT, (struct slice){ large, sizeof large });
    link_send(&near, 1, MESSAGE_TEXT, slice_of("behind"));
    link_send(&near, 2, MESSAGE_STOP, slice_of(""));
    turn(10);
    ck_assert_uint_ge(link_backlog(&near, 1), sizeof large - LINK_WINDOW_BYTES);
    ck_assert_uint_eq(link_backlog(&near, 2), 0);

    link_open(&far, far_fd, &events);
    turn(2000);
    assert_holds(&heard.order, "211");
    assert_holds(&heard.last, "behind");
}

TEST(interleaved_frames_are_joined_even_if_they_come_byte_by_byte)
{
    OWNED_BUFFER frames = { 0 };
    put_frame(&frames, (struct link_header){ 2, 1, MESSAGE_TEXT, 1 }, 'a');
    put_frame(&frames, (struct link_header){ 1, 2, MESSAGE_DISPLAY, 0 }, 'x');
    put_frame(&frames, (struct link_header){ 1, 1, MESSAGE_TEXT, 0 }, 'b');
    most_bytes = 3;
    open_near();
    for (size_t i = 0; i < frames.length; i++)
        send_raw((struct slice){ frames.data + i, 1 });
    assert_holds(&heard.order, "21");
    assert_holds(&heard.last, "aab");
    ck_assert_int_eq(heard.breaks, 0);
}

/* Each follows the first ten bytes of a message of at most twenty, on stream 1. */
static const struct {
    struct link_header header;
    const char *why;
} breaches[] = {
    { { LINK_FRAME_BYTES + 1, 2, MESSAGE_TEXT, 0 }, "a malformed frame" },
    { { 0, 2, MESSAGE_TYPE_COUNT, 0 }, "a malformed frame" },
    { { 0, 2, MESSAGE_TEXT, 2 }, "a malformed frame" },
    { { 0, REFUSED_STREAM, MESSAGE_TEXT, 0 }, "a message out of turn" },
    { { 1, 1, MESSAGE_DISPLAY, 0 }, "a message inside another" },
    { { 21, 2, MESSAGE_TEXT, 0 }, "an oversized message" },
    { { 11, 1, MESSAGE_TEXT, 1 }, "an oversized message" },
    { { 0, 2, MALFORMED_TYPE, 0 }, "a malformed message" },
    { { 7, 1, MESSAGE_CREDIT, 0 }, "malformed credit" },
    { { 8, 1, MESSAGE_CREDIT, 0 }, "credit for more than was sent" },
};

TEST_EACH(a_breach_breaks_the_link_and_nothing_after_it_is_heard, LENGTH(breaches))
{
    OWNED_BUFFER frames = { 0 };
    put_frame(&frames, (struct link_header){ 10, 1, MESSAGE_TEXT, 1 }, 1);
    put_frame(&frames, breaches[run].header, 1);
    put_frame(&frames, (struct link_header){ 0, 3, MESSAGE_TEXT, 0 }, 1);
    most_bytes = 20;
    open_near();
    send_raw(buffer_slice(&frames));
    ck_assert(heard.breaks == 1 && near.fd < 0);
    ck_assert_str_eq(heard.why, breaches[run].why);
    ck_assert(!slice_has(buffer_slice(&heard.order), '3'));
}

TEST(last_words_are_heard_before_a_hang_up)
{
    OWNED_BUFFER frames = { 0 };
    put_frame(&frames, (struct link_header){ 2, 1, MESSAGE_TEXT, 0 }, 'a');
    open_near();
    ck_assert(write(far_fd, frames.data, frames.length) > 0);
    close(far_fd);
    link_send(&near, 1, MESSAGE_STOP, slice_of(""));
    turn(4);
    assert_holds(&heard.last, "aa");
    ck_assert(heard.breaks == 1 && heard.why == NULL);
}

TEST(a_peer_that_never_reads_is_cut_off)
{
    static const char frame[LINK_FRAME_BYTES];
    open_near();
    uint32_t stream = 1;
    for (; stream < 1000 && heard.breaks == 0; stream++) {
        link_send(&near, stream, MESSAGE_TEXT, (struct slice){ frame, sizeof frame });
        turn(1);
    }
    ck_assert_uint_gt(stream, 100);
    ck_assert_pstr_eq(heard.why, "it does not read");
}
