#include "server/http/websocket.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "base/log.h"
#include "base/utf8.h"
#include "server/http/handshake.h"
#include "server/limits/limits.h"

/* In one turn of the loop. */
#define READ_BYTES (32 * KIB)
#define WRITE_BYTES (128 * KIB)

enum { REASON_BYTES = 123, MOST_UNSENT_PONGS = 64, LINGER_MS = 1000 };

struct arrival {
    struct list node;
    struct buffer bytes;
    bool binary;
};

struct websocket {
    const struct websocket_handlers *handlers;
    void *owner; /* NULL once it is closing. */
    struct request *request;
    int fd; /* -1 until the upgrade. */
    struct watch watch;
    struct timer soon, heartbeat, stall;
    bool paused, broken;

    /* Reads all frames, and writes the control frames. */
    wslay_event_context_ptr events;
    struct buffer unread, partial;
    bool in_control_frame;
    struct list arrivals;

    /* Writes the messages, of which `events` would make copies. */
    wslay_frame_context_ptr frames;
    struct slice sending;
    size_t framed_bytes; /* Of `sending`. */
    struct buffer out;
};

static bool would_block(ssize_t count)
{
    return count < 0 && (errno == EAGAIN || errno == EINTR);
}

static void queue_close(struct websocket *socket, enum close_code code, const char *reason)
{
    OWNED_BUFFER text = { 0 };
    utf8_repair(&text, slice_of(reason), NULL);
    if (text.length > REASON_BYTES)
        buffer_truncate(&text, utf8_boundary(buffer_slice(&text), REASON_BYTES));
    wslay_event_queue_close(socket->events, code, (const uint8_t *)text.data, text.length);
    wslay_event_shutdown_read(socket->events);
}

/* Reading */

static ssize_t on_read(wslay_event_context_ptr events, uint8_t *out, size_t most, int flags,
                       void *context)
{
    struct websocket *socket = context;
    size_t count = MIN(most, socket->unread.length);
    if (count == 0) {
        wslay_event_set_error(events, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(out, socket->unread.data, count);
    buffer_consume(&socket->unread, count);
    return (ssize_t)count;
}

static void on_frame(wslay_event_context_ptr events,
                     const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    struct websocket *socket = context;
    socket->in_control_frame = wslay_is_ctrl_frame(frame->opcode);
    if (socket->in_control_frame ||
        socket->partial.length + frame->payload_length <= (uint64_t)limits.max_json_bytes)
        return;
    OWNED_STRING reason =
        xasprintf("the message is over the limit of %" PRId64 " bytes (max_json_bytes)",
                  limits.max_json_bytes);
    queue_close(socket, CLOSE_TOO_LARGE, reason);
}

static void on_chunk(wslay_event_context_ptr events,
                     const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *context)
{
    struct websocket *socket = context;
    struct error err;
    if (socket->in_control_frame)
        return;
    if (budget_hold(&socket->request->charge, socket->partial.length + chunk->data_length, &err))
        buffer_append(&socket->partial, chunk->data, chunk->data_length);
    else
        queue_close(socket, CLOSE_TRY_LATER, err.message);
}

static void on_message(wslay_event_context_ptr events,
                       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    struct websocket *socket = context;
    if (socket->in_control_frame || !wslay_event_want_read(events))
        return;
    struct arrival *arrival = xcalloc(1, sizeof *arrival);
    arrival->bytes = socket->partial;
    arrival->binary = message->opcode == WSLAY_BINARY_FRAME;
    list_append(&socket->arrivals, &arrival->node);
    socket->partial = (struct buffer){ 0 };
    budget_set(&socket->request->charge, 0);
}

static void drop_arrival(struct arrival *arrival)
{
    list_remove(&arrival->node);
    buffer_drop(&arrival->bytes);
    free(arrival);
}

/* Once it is closing, input is thrown away: the peer may not read until it has written all. */
static bool wants_input(const struct websocket *socket)
{
    return !socket->paused &&
           (!wslay_event_want_read(socket->events) ||
            wslay_event_get_queued_msg_count(socket->events) < MOST_UNSENT_PONGS);
}

static void receive(struct websocket *socket)
{
    char bytes[READ_BYTES];
    ssize_t count = recv(socket->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count > 0)
        buffer_append(&socket->unread, bytes, (size_t)count);
    else if (!would_block(count))
        socket->broken = true;
    if (wslay_event_recv(socket->events) != 0)
        wslay_event_shutdown_read(socket->events);
    buffer_drop(&socket->unread);
}

static void deliver(struct websocket *socket)
{
    list_for_each (arrival, &socket->arrivals, struct arrival, node) {
        if (socket->owner == NULL || socket->paused)
            return;
        socket->handlers->received(socket->owner, &arrival->bytes, arrival->binary);
        drop_arrival(arrival);
    }
}

/* Writing */

static ssize_t on_frame_bytes(const uint8_t *bytes, size_t length, int flags, void *context)
{
    buffer_append(&((struct websocket *)context)->out, bytes, length);
    return (ssize_t)length;
}

static ssize_t on_control_bytes(wslay_event_context_ptr events, const uint8_t *bytes, size_t length,
                                int flags, void *context)
{
    return on_frame_bytes(bytes, length, flags, context);
}

/* Adds the next piece to `out`. False if there is none. */
static bool frame_more(struct websocket *socket)
{
    if (socket->sending.length == 0) {
        wslay_event_send(socket->events);
        if (socket->owner != NULL && wslay_event_want_read(socket->events))
            socket->sending = socket->handlers->next(socket->owner);
        socket->framed_bytes = 0;
        if (socket->sending.length == 0)
            return wslay_event_want_write(socket->events); /* The owner may have closed it. */
    }

    struct slice rest = slice_from(socket->sending, socket->framed_bytes);
    struct wslay_frame_iocb frame = { .fin = 1,
                                      .opcode = WSLAY_TEXT_FRAME,
                                      .payload_length = socket->sending.length,
                                      .data = (const uint8_t *)rest.data,
                                      .data_length = MIN(rest.length, WRITE_BYTES) };
    if (wslay_frame_send(socket->frames, &frame) < 0)
        die("cannot make a WebSocket frame");
    socket->framed_bytes += frame.data_length;
    if (socket->framed_bytes == socket->sending.length) {
        socket->sending = slice_of("");
        socket->handlers->sent(socket->owner);
    }
    return true;
}

static void on_stalled(struct timer *timer)
{
    struct websocket *socket = CONTAINER_OF(timer, struct websocket, stall);
    socket->broken = true;
    websocket_wake(socket);
}

/* Returns whether there is more to send. */
static bool transmit(struct websocket *socket)
{
    bool more = true;
    while (more && socket->out.length < WRITE_BYTES)
        more = frame_more(socket);
    if (socket->out.length == 0)
        return false;

    ssize_t count =
        send(socket->fd, socket->out.data, socket->out.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0)
        buffer_consume(&socket->out, (size_t)count);
    else if (!would_block(count))
        socket->broken = true;

    if (socket->out.length == 0) {
        buffer_drop(&socket->out);
        timer_stop(&socket->stall);
    } else if (count > 0 || !timer_running(&socket->stall)) {
        timer_start(&socket->stall, seconds_to_ms(limits.body_timeout_s), on_stalled);
    }
    return more || socket->out.length > 0;
}

/* Closing */

static void disown(struct websocket *socket)
{
    socket->broken |= socket->sending.length > 0; /* Nothing can follow half of a frame. */
    socket->sending = slice_of("");
    socket->owner = NULL;
}

static void tell_owner(struct websocket *socket)
{
    void *owner = socket->owner;
    disown(socket);
    if (owner != NULL)
        socket->handlers->closed(owner);
}

static void release_connection(struct websocket *socket)
{
    watch_stop(&socket->watch);
    timer_stop(&socket->soon);
    request_end_upgrade(socket->request);
}

static void on_linger_over(struct timer *timer)
{
    release_connection(CONTAINER_OF(timer, struct websocket, soon));
}

static void on_last_bytes(struct watch *watch, uint32_t events)
{
    char bytes[READ_BYTES];
    ssize_t count = recv(watch->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count <= 0 && !would_block(count))
        release_connection(CONTAINER_OF(watch, struct websocket, watch));
}

/* Closing with unread bytes would reset the connection, and the peer might miss our last words. */
static void linger(struct websocket *socket)
{
    shutdown(socket->fd, SHUT_WR);
    timer_stop(&socket->heartbeat);
    timer_stop(&socket->stall);
    timer_start(&socket->soon, LINGER_MS, on_linger_over);
    watch_start(&socket->watch, socket->fd, EPOLLIN, on_last_bytes);
}

static void on_finished(struct request *request)
{
    struct websocket *socket = request->context;
    tell_owner(socket); /* If the upgrade never happened. */
    list_for_each (arrival, &socket->arrivals, struct arrival, node)
        drop_arrival(arrival);
    buffer_drop(&socket->unread);
    buffer_drop(&socket->partial);
    buffer_drop(&socket->out);
    wslay_event_context_free(socket->events);
    wslay_frame_context_free(socket->frames);
    free(socket);
}

/* Running */

static void on_ready(struct watch *watch, uint32_t events)
{
    struct websocket *socket = CONTAINER_OF(watch, struct websocket, watch);
    bool readable = (events & ~EPOLLOUT) != 0 || socket->unread.length > 0;
    deliver(socket);
    if (readable && !socket->broken && wants_input(socket))
        receive(socket);
    deliver(socket);
    bool more = !socket->broken && transmit(socket);
    if (!socket->paused && (socket->broken || !wslay_event_want_read(socket->events)))
        tell_owner(socket);

    uint32_t wanted = (more ? EPOLLOUT : 0) | (wants_input(socket) ? EPOLLIN : 0);
    if (socket->owner == NULL && (socket->broken || !more))
        linger(socket);
    else if (wanted != 0 && !socket->broken)
        watch_start(watch, socket->fd, wanted, on_ready);
    else
        watch_stop(watch); /* It is paused. */
}

static void on_soon(struct timer *timer)
{
    on_ready(&CONTAINER_OF(timer, struct websocket, soon)->watch, 0);
}

void websocket_wake(struct websocket *socket)
{
    if (socket->fd >= 0)
        timer_start(&socket->soon, 0, on_soon);
}

void websocket_pause(struct websocket *socket, bool paused)
{
    socket->paused = paused;
    websocket_wake(socket);
}

void websocket_close(struct websocket *socket, enum close_code code, const char *reason)
{
    disown(socket);
    queue_close(socket, code, reason);
    websocket_pause(socket, false);
}

/* No pong is required, since some clients answer only while they wait for a message. */
static void on_heartbeat(struct timer *timer)
{
    struct websocket *socket = CONTAINER_OF(timer, struct websocket, heartbeat);
    timer_start(timer, seconds_to_ms(limits.heartbeat_s), on_heartbeat);
    if (socket->out.length == 0)
        wslay_event_queue_msg(socket->events, &(struct wslay_event_msg){ .opcode = WSLAY_PING });
    websocket_wake(socket);
    if (socket->owner != NULL)
        socket->handlers->heartbeat(socket->owner);
}

/* Opening */

static void on_upgraded(struct request *request, int fd, struct slice early)
{
    struct websocket *socket = request->context;
    socket->fd = fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    buffer_add(&socket->unread, early);
    timer_start(&socket->heartbeat, seconds_to_ms(limits.heartbeat_s), on_heartbeat);
    websocket_wake(socket);
}

struct websocket *websocket_accept(struct request *request,
                                   const struct websocket_handlers *handlers, void *owner)
{
    static const struct wslay_event_callbacks event_callbacks = {
        .recv_callback = on_read,
        .send_callback = on_control_bytes,
        .on_frame_recv_start_callback = on_frame,
        .on_frame_recv_chunk_callback = on_chunk,
        .on_msg_recv_callback = on_message,
    };
    static const struct wslay_frame_callbacks frame_callbacks = { .send_callback = on_frame_bytes };

    struct websocket *socket = xcalloc(1, sizeof *socket);
    *socket =
        (struct websocket){ .handlers = handlers, .owner = owner, .request = request, .fd = -1 };
    list_init(&socket->arrivals);
    if (wslay_event_context_server_init(&socket->events, &event_callbacks, socket) != 0 ||
        wslay_frame_context_init(&socket->frames, &frame_callbacks, socket) != 0)
        die("out of memory");
    wslay_event_config_set_no_buffering(socket->events, 1);

    request->context = socket;
    request->finished = on_finished;
    handshake_reply(request, on_upgraded);
    return socket;
}
