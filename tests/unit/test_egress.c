/* The server's end of the relays. The test plays init, and an origin on loopback. */
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "sandbox/shunt.h"
#include "server/egress/tunnel.h"
#include "server/limits/limits.h"
#include "tests/unit/outside.h"
#include "tests/unit/test.h"

#define FIRST STREAM_FIRST_RELAY
enum { STREAMS = 8 };

static struct link near, far;
static struct egress egress;
static int listener;
static uint16_t port;
static const char *breach;

/* What init has heard. */
static struct {
    struct buffer data;
    bool shut, closed;
} heard[STREAMS];
static size_t heard_bytes, heard_before_stop;
static size_t traffic_left = SIZE_MAX;

static struct account *account(const struct egress *unused)
{
    return budget_account("tenant");
}

static bool permits(const struct egress *unused, const struct destination *destination,
                    struct error *err)
{
    ck_assert(policy_pin(destination->host) != NULL && destination->port == port);
    return true;
}

static bool spend(struct egress *unused, size_t bytes, struct error *err)
{
    if (bytes > traffic_left)
        return fail(err, ERROR_QUOTA, "no more");
    traffic_left -= bytes;
    return true;
}

static void note(struct egress *unused, const struct destination *destination,
                 const struct error *err)
{
}

static int64_t near_admit(struct link *link, uint32_t stream, unsigned type)
{
    return egress_admit(&egress, stream, type);
}

static bool near_take(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    return egress_take(&egress, stream, type, fields);
}

static int64_t far_admit(struct link *link, uint32_t stream, unsigned type)
{
    return LINK_RELAY_FRAME_BYTES;
}

static bool far_take(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    if (type == MESSAGE_STOP) {
        heard_before_stop = heard_bytes;
        return true;
    }
    if (type == MESSAGE_RELAY_DATA) {
        buffer_add(&heard[stream - FIRST].data, fields->rest);
        heard_bytes += fields->rest.length;
    }
    heard[stream - FIRST].shut |= type == MESSAGE_RELAY_SHUT;
    heard[stream - FIRST].closed |= type == MESSAGE_RELAY_CLOSE;
    return true;
}

static void on_broken(struct link *link, const char *why)
{
    if (link == &near) {
        breach = why;
        egress_stop(&egress);
    }
}

static const struct link_events far_events = { far_admit, far_take, NULL, on_broken };

static void start(void)
{
    static const struct link_events near_events = { near_admit, near_take, NULL, on_broken };
    static const struct egress_owner owner = {
        .account = account, .permits = permits, .spend = spend, .note = note
    };
    struct error err;
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    ck_assert(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 16) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    port = ntohs(address.sin_port);
    ck_assert(policy_configure(&(struct policy_options){ .pin_hosts = "a.test=127.0.0.1" }, &err));

    signal(SIGPIPE, SIG_IGN);
    shunt_open(LINK_RELAY_FRAME_BYTES);

    int ends[2];
    ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&near, ends[0], &near_events);
    link_open(&far, ends[1], &far_events);
    egress_start(&egress, &near, &owner);
}

static void turn(int times)
{
    while (times-- > 0) {
        outside_turn();
        outside_step_lane(LANE_RESOLVE);
    }
}

#define turn_until(condition)                                                                      \
    while (!(condition))                                                                           \
    turn(1)

static void say(uint32_t number, unsigned type, const char *text)
{
    link_send(&far, FIRST + number, type, slice_of(text));
}

static void ask(uint32_t number)
{
    OWNED_STRING head = xasprintf("CONNECT a.test:%u HTTP/1.1\r\n\r\n", port);
    say(number, MESSAGE_RELAY_OPEN, "");
    say(number, MESSAGE_RELAY_DATA, head);
}

/* Returns the origin's end. */
static int connect_through(uint32_t number)
{
    int fd;
    ask(number);
    turn_until(heard[number].data.length > 0);
    assert_mentions(heard[number].data.data, " 200 ");
    turn_until((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    buffer_drop(&heard[number].data);
    return fd;
}

static void reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    close(fd);
}

/* Each comes once stream 1 has been opened, and has said the first of its two. */
static const struct {
    unsigned first, type;
    uint32_t number;
    const char *body, *why;
} breaches[] = {
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_OPEN, 2, "", NULL },
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_OPEN, 1, "", "a message out of turn" },
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_OPEN, 0, "", "a message out of turn" },
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_OPEN, 2, "x", "an oversized message" },
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_DATA, 2, "x", "a message out of turn" },
    { MESSAGE_RELAY_DATA, MESSAGE_END, 1, "", "a message out of turn" },
    { MESSAGE_RELAY_DATA, MESSAGE_RELAY_TAKEN, 1, "\1\1\1\1\1\1\1\1", "a malformed message" },
    { MESSAGE_RELAY_SHUT, MESSAGE_RELAY_DATA, 1, "x", "a message out of turn" },
    { MESSAGE_RELAY_SHUT, MESSAGE_RELAY_SHUT, 1, "", "a message out of turn" },
    { MESSAGE_RELAY_CLOSE, MESSAGE_RELAY_CLOSE, 1, "", "a message out of turn" },
};

TEST_EACH(an_init_that_breaks_the_rules_breaks_the_link, LENGTH(breaches))
{
    start();
    say(1, MESSAGE_RELAY_OPEN, "");
    say(1, breaches[run].first, "");
    say(breaches[run].number, breaches[run].type, breaches[run].body);
    turn(10);
    ck_assert_pstr_eq(breach, breaches[run].why);
}

TEST(an_unfinished_open_leaves_nothing_behind)
{
    start();
    const struct link_header header = { 0, htole32(FIRST), htole16(MESSAGE_RELAY_OPEN),
                                        htole16(1) };
    ck_assert(write(far.fd, &header, sizeof header) == sizeof header);
    turn(10);
    ck_assert_pstr_eq(breach, "an oversized message");
}

TEST_EACH(an_init_can_open_only_so_many, 2)
{
    start();
    for (uint32_t i = 0; i < 2 * RELAYS_MAX + (uint32_t)run; i++)
        say(i, MESSAGE_RELAY_OPEN, "");
    turn(10);
    ck_assert_pstr_eq(breach, run == 0 ? NULL : "a message out of turn");
}

static void fill_window(uint32_t number)
{
    static const char block[KIB];
    for (size_t sent = KIB; sent < RELAY_OUTWARD_BYTES; sent += sizeof block)
        link_send(&far, FIRST + number, MESSAGE_RELAY_DATA, (struct slice){ block, sizeof block });
    turn(10);
}

TEST(what_waits_is_bounded_by_the_window_and_charged_to_the_budget)
{
    struct error err;
    start();
    limits.max_buffered_bytes = RELAY_OUTWARD_BYTES / 2;
    outside_stalled[LANE_RESOLVE] = true;
    ask(0);
    fill_window(0);
    ask(1);
    turn(10);
    ck_assert(breach == NULL && heard[0].data.length == 0);
    assert_mentions(buffer_slice(&heard[1].data).data, "503 warmcell: the server is holding");

    fill_window(0);
    ck_assert_pstr_eq(breach, "an oversized message");
    ck_assert(budget_check(account(NULL), &err));
}

TEST(a_connection_that_asks_for_nothing_is_closed)
{
    start();
    say(0, MESSAGE_RELAY_OPEN, "");
    turn(10);
    ck_assert(!heard[0].closed);
    outside_pass_ms(30000);
    turn(10);
    ck_assert(heard[0].closed && egress.count == 1);
    say(0, MESSAGE_RELAY_CLOSE, "");
    turn(10);
    ck_assert(egress.count == 0);
}

TEST(slow_lookups_take_two_workers_and_are_given_up)
{
    start();
    outside_stalled[LANE_RESOLVE] = true;
    for (uint32_t i = 0; i < STREAMS; i++)
        ask(i);
    turn(10);
    outside_pass_ms(20000);
    turn(10);
    for (uint32_t i = 0; i < STREAMS; i++)
        assert_mentions(buffer_slice(&heard[i].data).data, "took too long");

    egress_stop(&egress);
    outside_stalled[LANE_RESOLVE] = false;
    int steps = 0;
    while (outside_step_lane(LANE_RESOLVE))
        steps++;
    ck_assert_int_eq(steps, 4); /* Each is run, and then reported. */
    ck_assert(accept(listener, NULL, NULL) < 0);
}

static void on_dialled(void *owner, int fd, const struct error *err)
{
    ++*(int *)owner;
    fd_drop(&fd);
}

TEST(one_tenants_lookups_leave_workers_for_another)
{
    int greedy = 0;
    int modest = 0;
    start();
    outside_stalled[LANE_RESOLVE] = true;
    const struct destination there = { .host = "a.test", .port = port };
    struct dial_queue *sandboxes[RESOLVE_THREADS];
    for (int i = 0; i < RESOLVE_THREADS; i++) {
        sandboxes[i] = dial_queue_new();
        dial_start(sandboxes[i], share_of(budget_account("greedy")), &there, false, on_dialled,
                   &greedy);
    }
    dial_start(egress.dials, share_of(account(NULL)), &there, false, on_dialled, &modest);

    outside_stalled[LANE_RESOLVE] = false;
    turn_until(modest == 1);
    ck_assert_int_le(greedy, RESOLVE_THREADS / 2 + 1);
    turn_until(greedy == RESOLVE_THREADS);
    for (int i = 0; i < RESOLVE_THREADS; i++)
        dial_queue_free(sandboxes[i]);
}

static int take_connections(const char *tenant, struct error *err)
{
    int count = 0;
    while (share_take_connection(share_of(budget_account(tenant)), err))
        count++;
    return count;
}

TEST(each_tenant_leaves_connections_for_the_next)
{
    struct error err;
    limits.max_egress = 64;
    ck_assert_int_eq(take_connections("first", &err), 56);
    assert_mentions(err.message, "other tenants");
    ck_assert_int_eq(take_connections("second", &err), 4);
    ck_assert_int_eq(take_connections("third", &err), 2);
    share_return_connection(share_of(budget_account("third")));
    ck_assert_int_eq(take_connections("first", &err), 0);
    ck_assert_int_eq(take_connections("third", &err), 1);
}

/* Sends what fits of the rest, before the server reads any of it. */
static void offer(int origin, struct slice *rest)
{
    ssize_t count = send(origin, rest->data, MIN(rest->length, 200 * KIB), MSG_NOSIGNAL);
    *rest = slice_from(*rest, (size_t)MAX(count, 0));
}

TEST(shunted_downloads_arrive_whole_and_apart)
{
    enum { DOWNLOADS = 2, BYTES = 900 * KIB };
    static char sent[DOWNLOADS][BYTES];
    struct slice rest[DOWNLOADS];
    int origins[DOWNLOADS];
    start();
    ck_assert(shunt_exists());
    setsockopt(near.fd, SOL_SOCKET, SO_SNDBUF, &(int){ 40 * KIB }, sizeof(int));
    for (uint32_t i = 0; i < DOWNLOADS; i++) {
        for (size_t k = 0; k < BYTES; k++)
            sent[i][k] = (char)(k % (251 - i));
        rest[i] = (struct slice){ sent[i], BYTES };
        origins[i] = connect_through(i);
    }
    while (rest[0].length + rest[1].length > 0) {
        for (size_t i = 0; i < DOWNLOADS; i++)
            offer(origins[i], &rest[i]);
        turn(1);
    }
    for (size_t i = 0; i < DOWNLOADS; i++) {
        close(origins[i]);
        turn_until(heard[i].shut);
        ck_assert(slice_equal(buffer_slice(&heard[i].data), (struct slice){ sent[i], BYTES }));
    }
}

TEST(urgent_data_is_not_taken_for_the_end)
{
    static const char block[200 * KIB];
    start();
    int origin = connect_through(0);
    const struct relay *relay = &list_first(&egress.tunnels, struct tunnel, node)->relay;
    struct slice rest = { block, sizeof block };
    for (size_t sent = 0; !relay->streaming; rest = (struct slice){ block, sizeof block }) {
        offer(origin, &rest);
        sent += sizeof block - rest.length;
        turn_until(heard[0].data.length == sent);
    }
    ck_assert(send(origin, "!", 1, MSG_OOB) == 1 && fd_write_all(origin, "end", 3));
    close(origin);
    buffer_drop(&heard[0].data);
    turn_until(heard[0].shut);
    ck_assert_str_eq(buffer_slice(&heard[0].data).data, "end");
}

TEST(a_download_that_is_cut_leaves_nothing_in_the_shunt)
{
    static const char block[900 * KIB];
    start();
    int origin = connect_through(0);
    traffic_left = sizeof block / 2;
    for (struct slice rest = { block, sizeof block }; !heard[0].closed; turn(1))
        offer(origin, &rest);
    ck_assert_uint_le(heard[0].data.length, sizeof block / 2);
    ck_assert(shunt_pour(near.fd, 1) < 0);
}

TEST(a_reset_that_a_write_finds_is_not_taken_for_the_end)
{
    start();
    int origin = connect_through(0);
    struct relay *relay = &list_first(&egress.tunnels, struct tunnel, node)->relay;
    reset(origin);
    poll(&(struct pollfd){ relay->fd, POLLIN, 0 }, 1, -1);
    ck_assert(relay_take(relay, MESSAGE_RELAY_DATA, &(struct wire){ .rest = slice_of("x") }));
    turn_until(heard[0].closed);
    ck_assert(!heard[0].shut);
}

TEST(an_origin_that_goes_after_its_last_word_frees_the_connection)
{
    start();
    int origin = connect_through(0);
    shutdown(origin, SHUT_WR);
    turn_until(heard[0].shut);
    ck_assert(!heard[0].closed);
    reset(origin);
    turn_until(heard[0].closed);
}

TEST(downloads_take_turns_and_a_stop_has_little_before_it)
{
    static const char block[LINK_FRAME_BYTES];
    int origins[STREAMS];
    start();
    for (uint32_t i = 0; i < STREAMS; i++)
        origins[i] = connect_through(i);

    watch_handler *reader = far.watch.ready;
    watch_stop(&far.watch);
    for (size_t i = 0; i < STREAMS * RELAY_INWARD_BYTES / sizeof block; i++) {
        (void)send(origins[i % STREAMS], block, sizeof block, 0);
        turn(1);
    }
    link_send(&near, 1, MESSAGE_STOP, slice_of(""));
    watch_start(&far.watch, far.fd, EPOLLIN, reader);
    turn_until(heard_before_stop > 0);

    int socket_bytes = 0;
    getsockopt(near.fd, SOL_SOCKET, SO_SNDBUF, &socket_bytes, &(socklen_t){ sizeof(int) });
    ck_assert_uint_lt(heard_before_stop, (size_t)socket_bytes + 512 * KIB);

    turn_until(heard[STREAMS - 1].data.length > 0);
    for (uint32_t i = 0; i < STREAMS; i++)
        ck_assert_uint_lt(heard[i].data.length, RELAY_INWARD_BYTES);
}
