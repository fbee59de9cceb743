#include "sandbox/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "sandbox/shunt.h"

enum { KEEPALIVE_S = 30 };

/* For what an owner says without looking at the window. */
#define OVERDRAFT_BYTES (16 * KIB)

/* Less is copied: a few shunted bytes could keep a whole page of the network's in use. */
#define LEAST_SHUNTED_BYTES (64 * KIB)

static void on_turn(struct waiter *waiter, const struct error *err);

void relay_init(struct relay *relay, struct link *link, uint32_t stream, bool in_sandbox,
                const struct relay_events *events)
{
    *relay = (struct relay){
        .link = link,
        .stream = stream,
        .events = events,
        .fd = -1,
        .most_waiting = in_sandbox ? RELAY_INWARD_BYTES + OVERDRAFT_BYTES : RELAY_OUTWARD_BYTES,
        .most_window = in_sandbox ? RELAY_OUTWARD_BYTES : RELAY_INWARD_BYTES,
        .turn.done = on_turn,
    };
    relay->window = (int64_t)relay->most_window;
    list_init(&relay->turn.node);
}

/* Ending */

static void close_socket(struct relay *relay)
{
    /* Unless all that the peer meant to send has been written. */
    if (relay->fd >= 0 && (!relay->peer_shut || relay->waiting.length > 0))
        setsockopt(relay->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
                   sizeof(struct linger));
    watch_stop(&relay->watch);
    list_remove(&relay->turn.node);
    fd_drop(&relay->fd);
    buffer_drop(&relay->preface);
    buffer_drop(&relay->waiting);
    relay->cleared = 0;
}

void relay_drop(struct relay *relay)
{
    close_socket(relay);
    timer_stop(&relay->ending);
    relay->closed = true;
}

static void on_ending(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, ending);
    relay->events->gone(relay);
}

void relay_close(struct relay *relay)
{
    if (!relay->closed)
        link_send(relay->link, relay->stream, MESSAGE_RELAY_CLOSE, slice_of(""));
    relay->closed = true;
    close_socket(relay);
    if (relay->peer_closed)
        timer_start(&relay->ending, 0, on_ending);
}

/* Towards the peer */

void relay_send(struct relay *relay, struct slice bytes)
{
    if (relay->shut || relay->closed)
        return;
    relay->window -= (int64_t)bytes.length;
    while (bytes.length > 0) {
        struct slice piece = { bytes.data, MIN(bytes.length, LINK_RELAY_FRAME_BYTES) };
        link_send(relay->link, relay->stream, MESSAGE_RELAY_DATA, piece);
        bytes = slice_from(bytes, piece.length);
    }
}

void relay_shut(struct relay *relay)
{
    if (!relay->shut && !relay->closed)
        link_send(relay->link, relay->stream, MESSAGE_RELAY_SHUT, slice_of(""));
    relay->shut = true;
}

static void report_taken(struct relay *relay, size_t bytes)
{
    relay->unreported += bytes;
    if (relay->unreported < relay->most_waiting / 4)
        return;
    link_send_number(relay->link, relay->stream, MESSAGE_RELAY_TAKEN, relay->unreported);
    relay->unreported = 0;
}

void relay_consume(struct relay *relay, size_t bytes)
{
    if (bytes == 0 || relay->closed)
        return;
    buffer_consume(&relay->waiting, bytes);
    relay->cleared -= MIN(bytes, relay->cleared);
    if (relay->waiting.length == 0)
        buffer_drop(&relay->waiting);
    report_taken(relay, bytes);
}

void relay_discard(struct relay *relay)
{
    if (relay->closed)
        return;
    report_taken(relay, relay->waiting.length - relay->cleared);
    buffer_truncate(&relay->waiting, relay->cleared);
    if (relay->waiting.length == 0)
        buffer_drop(&relay->waiting);
}

/* The socket */

static bool passes(struct relay *relay, size_t bytes)
{
    return relay->events->passes == NULL || relay->events->passes(relay, bytes);
}

static bool may_read(const struct relay *relay)
{
    return !relay->shut && !relay->peer_closed && relay->window > 0 &&
           list_empty(&relay->turn.node);
}

static bool read_socket(struct relay *relay)
{
    static char bytes[LINK_RELAY_FRAME_BYTES];
    if (!may_read(relay) || !link_has_room(relay->link, &relay->turn))
        return true;
    size_t most = MIN(sizeof bytes, (size_t)relay->window);
    bool shunts = relay->opaque && relay->streaming && shunt_exists();
    ssize_t count = shunts ? shunt_fill(relay->fd, most) : read(relay->fd, bytes, most);
    relay->streaming = count >= (ssize_t)LEAST_SHUNTED_BYTES;
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    if (shunts && count == 0)
        return true; /* Urgent data stops it too, so only a read can say that this is the end. */

    bool passed = passes(relay, (size_t)count);
    if (shunts && passed && relay->streaming) {
        relay->window -= count;
        link_send_shunted(relay->link, relay->stream, MESSAGE_RELAY_DATA, (size_t)count);
        return true;
    }
    if (shunts)
        shunt_empty(bytes, (size_t)count);
    if (!passed || (count == 0 && relay->was_reset))
        return false;
    if (count == 0)
        relay_shut(relay);
    else if (relay->events->heard != NULL)
        relay->events->heard(relay, (struct slice){ bytes, (size_t)count });
    else
        relay_send(relay, (struct slice){ bytes, (size_t)count });
    return true;
}

/* Returns how much is done with. One that has stopped reading may still have an answer to give. */
static size_t write_some(struct relay *relay, struct slice bytes)
{
    ssize_t count = relay->deaf || bytes.length == 0
                        ? 0
                        : send(relay->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
    relay->deaf |= count < 0 && errno != EAGAIN && errno != EINTR;
    relay->was_reset |= count < 0 && (errno == ECONNRESET || errno == ETIMEDOUT);
    return relay->deaf ? bytes.length : (size_t)MAX(count, 0);
}

static bool write_socket(struct relay *relay)
{
    size_t own = write_some(relay, buffer_slice(&relay->preface));
    buffer_consume(&relay->preface, own);
    size_t relayed = relay->preface.length > 0
                         ? 0
                         : write_some(relay, (struct slice){ relay->waiting.data, relay->cleared });
    relay_consume(relay, relayed);
    if (relay->peer_shut && !relay->deaf && relay->preface.length + relay->waiting.length == 0) {
        shutdown(relay->fd, SHUT_WR);
        relay->deaf = true;
    }
    return passes(relay, own + relayed);
}

static void on_turn(struct waiter *waiter, const struct error *err)
{
    struct relay *relay = CONTAINER_OF(waiter, struct relay, turn);
    if (!read_socket(relay))
        relay_close(relay);
    relay_pump(relay);
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct relay *relay = CONTAINER_OF(watch, struct relay, watch);
    relay->deaf |= relay->shut && (events & (EPOLLERR | EPOLLHUP));
    if (events != EPOLLOUT && !read_socket(relay))
        relay_close(relay);
    relay_pump(relay);
}

void relay_pump(struct relay *relay)
{
    if (relay->fd < 0)
        return;
    if (!write_socket(relay) || (relay->deaf && (relay->shut || relay->peer_closed))) {
        relay_close(relay);
        return;
    }
    uint32_t events = (may_read(relay) ? EPOLLIN : 0) |
                      (relay->preface.length + relay->cleared > 0 ? EPOLLOUT : 0);

    /* One that has said all it has to say is still watched, to learn that nobody is left there. */
    if (events != 0 || relay->shut)
        watch_start(&relay->watch, relay->fd, events, on_socket);
    else
        watch_stop(&relay->watch);
}

void relay_attach(struct relay *relay, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_S }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ KEEPALIVE_S }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    relay->fd = fd;
    relay_pump(relay);
}

/* From the peer */

int64_t relay_admit(const struct relay *relay, unsigned type)
{
    if (relay->peer_closed)
        return -1;
    if (type == MESSAGE_RELAY_DATA && !relay->peer_shut)
        return (int64_t)MIN(relay->most_waiting - relay->waiting.length, LINK_RELAY_FRAME_BYTES);
    if (type == MESSAGE_RELAY_TAKEN)
        return sizeof(uint64_t);
    return type == MESSAGE_RELAY_CLOSE || (type == MESSAGE_RELAY_SHUT && !relay->peer_shut) ? 0
                                                                                            : -1;
}

/* What nobody need judge is copied only if the socket does not take it at once. */
static void take_data(struct relay *relay, struct slice bytes)
{
    bool is_direct = relay->events->arrived == NULL && relay->events->passes == NULL &&
                     relay->fd >= 0 && relay->preface.length + relay->waiting.length == 0;
    size_t written = is_direct ? write_some(relay, bytes) : 0;
    report_taken(relay, written);
    buffer_add(&relay->waiting, slice_from(bytes, written));
}

static void announce(struct relay *relay)
{
    if (relay->events->arrived != NULL)
        relay->events->arrived(relay);
    else
        relay->cleared = relay->waiting.length;
}

bool relay_take(struct relay *relay, unsigned type, struct wire *fields)
{
    if (type == MESSAGE_RELAY_TAKEN) {
        uint64_t bytes = wire_number(fields);
        if (!wire_finished(fields) ||
            bytes > (uint64_t)((int64_t)relay->most_window - relay->window))
            return false;
        relay->window += (int64_t)bytes;
    }
    relay->peer_shut |= type == MESSAGE_RELAY_SHUT;
    relay->peer_closed |= type == MESSAGE_RELAY_CLOSE;
    if (relay->peer_closed && (relay->closed || !relay->peer_shut || relay->fd < 0))
        relay_close(relay);
    if (relay->closed)
        return true;

    if (type == MESSAGE_RELAY_DATA)
        take_data(relay, fields->rest);
    if (type == MESSAGE_RELAY_DATA || type == MESSAGE_RELAY_SHUT)
        announce(relay);
    relay_pump(relay);
    return true;
}
