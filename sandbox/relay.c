#include "sandbox/relay.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"

enum { BACKLOG_CHECK_MS = 100 };

/* For what an owner says without looking at the window. */
#define OVERDRAFT_BYTES (16 * KIB)

void relay_init(struct relay *relay, struct link *link, uint32_t stream, bool in_sandbox,
                const struct relay_events *events)
{
    *relay = (struct relay){
        .link = link,
        .stream = stream,
        .events = events,
        .fd = -1,
        .most_waiting = in_sandbox ? RELAY_INWARD_BYTES + OVERDRAFT_BYTES : RELAY_OUTWARD_BYTES,
        .window = in_sandbox ? RELAY_OUTWARD_BYTES : RELAY_INWARD_BYTES,
    };
}

/* Ending */

static void close_socket(struct relay *relay)
{
    /* Unless all that the peer meant to send has been written. */
    if (relay->fd >= 0 && (!relay->peer_shut || relay->waiting.length > 0))
        setsockopt(relay->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
                   sizeof(struct linger));
    watch_stop(&relay->watch);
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

/* It goes on counting as a connection for as long as the link holds any of it. */
static void on_ending(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, ending);
    if (link_backlog(relay->link, relay->stream) > 0) {
        timer_start(timer, BACKLOG_CHECK_MS, on_ending);
        return;
    }
    link_retire(relay->link, relay->stream);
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
        struct slice piece = { bytes.data, MIN(bytes.length, LINK_FRAME_BYTES) };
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

void relay_consume(struct relay *relay, size_t bytes)
{
    if (bytes == 0 || relay->closed)
        return;
    buffer_consume(&relay->waiting, bytes);
    relay->cleared -= MIN(bytes, relay->cleared);
    if (relay->waiting.length == 0)
        buffer_drop(&relay->waiting);
    link_send_number(relay->link, relay->stream, MESSAGE_RELAY_TAKEN, bytes);
}

/* The socket */

static bool passes(struct relay *relay, size_t bytes)
{
    return relay->events->passes == NULL || relay->events->passes(relay, bytes);
}

static bool may_read(const struct relay *relay)
{
    return !relay->shut && !relay->peer_closed && relay->window > 0;
}

static bool read_socket(struct relay *relay)
{
    static char bytes[2 * LINK_FRAME_BYTES];
    ssize_t count = read(relay->fd, bytes, MIN(sizeof bytes, (size_t)relay->window));
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    if (!passes(relay, (size_t)count))
        return false;
    if (count == 0)
        relay_shut(relay);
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

static void on_socket(struct watch *watch, uint32_t events)
{
    struct relay *relay = CONTAINER_OF(watch, struct relay, watch);
    if (events != EPOLLOUT && may_read(relay) && !read_socket(relay))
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
    if (events != 0)
        watch_start(&relay->watch, relay->fd, events, on_socket);
    else
        watch_stop(&relay->watch);
}

void relay_attach(struct relay *relay, int fd)
{
    relay->fd = fd;
    relay_pump(relay);
}

/* From the peer */

int64_t relay_admit(const struct relay *relay, unsigned type)
{
    if (relay->peer_closed)
        return -1;
    if (type == MESSAGE_RELAY_DATA && !relay->peer_shut)
        return (int64_t)MIN(relay->most_waiting - relay->waiting.length, LINK_FRAME_BYTES);
    if (type == MESSAGE_RELAY_TAKEN)
        return sizeof(uint64_t);
    return type == MESSAGE_RELAY_CLOSE || (type == MESSAGE_RELAY_SHUT && !relay->peer_shut) ? 0
                                                                                            : -1;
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
            bytes > (uint64_t)((int64_t)RELAY_INWARD_BYTES - relay->window))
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
        buffer_add(&relay->waiting, fields->rest);
    if (type == MESSAGE_RELAY_DATA || type == MESSAGE_RELAY_SHUT)
        announce(relay);
    relay_pump(relay);

    /* A peer that claims to have taken what it has not read would have this pile up. */
    return link_backlog(relay->link, relay->stream) <= 2 * RELAY_INWARD_BYTES;
}
