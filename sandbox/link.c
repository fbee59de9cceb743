#include "sandbox/link.h"

#include <endian.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "sandbox/shunt.h"

/* An honest peer's windows keep `out` far below this. One that never reads would not. */
#define MAX_UNSENT_BYTES (32 * MIB)

#define HEADER_BYTES sizeof(struct link_header)

struct stream {
    struct list node;
    uint32_t id;
    bool retired;

    struct buffer waiting; /* Whole frames that the window does not cover yet. */
    size_t window;

    struct buffer partial; /* The frames so far of a message of type `partial_type`. */
    unsigned partial_type;
    size_t handled; /* Since the last credit was sent. */
};

static struct stream *find_stream(struct link *link, uint32_t id)
{
    list_for_each (stream, &link->streams, struct stream, node)
        if (stream->id == id)
            return stream;
    return NULL;
}

static struct stream *get_stream(struct link *link, uint32_t id)
{
    struct stream *stream = find_stream(link, id);
    if (stream == NULL) {
        stream = xcalloc(1, sizeof *stream);
        stream->id = id;
        stream->window = LINK_WINDOW_BYTES;
        list_append(&link->streams, &stream->node);
    }
    return stream;
}

static void free_stream(struct stream *stream)
{
    list_remove(&stream->node);
    buffer_drop(&stream->waiting);
    buffer_drop(&stream->partial);
    free(stream);
}

static struct link_header header_for(uint32_t stream, unsigned type, bool more, size_t length)
{
    return (struct link_header){ htole32((uint32_t)length), htole32(stream),
                                 htole16((uint16_t)type), htole16(more) };
}

static void put_frame(struct buffer *out, uint32_t stream, unsigned type, bool more,
                      struct slice body)
{
    struct link_header header = header_for(stream, type, more, body.length);
    buffer_append(out, &header, sizeof header);
    buffer_add(out, body);
}

static struct link_header peek_header(const char *frame)
{
    struct link_header header;
    memcpy(&header, frame, sizeof header);
    return (struct link_header){ le32toh(header.length), le32toh(header.stream),
                                 le16toh(header.type), le16toh(header.more) };
}

static void on_socket(struct watch *watch, uint32_t events);

static void break_link(struct link *link, const char *why)
{
    link_close(link);
    link->events->broken(link, why);
}

static bool is_crowded(const struct link *link)
{
    return link->out.length >= LINK_FRAME_BYTES;
}

bool link_has_room(struct link *link, struct waiter *waiter)
{
    if (is_crowded(link))
        list_append(&link->waiters, &waiter->node);
    return !is_crowded(link);
}

static void write_queue(struct link *link)
{
    ssize_t sent = send(link->fd, link->out.data, link->out.length, MSG_NOSIGNAL);

    /* If the peer has gone, reading finds that out, after its last words. */
    if (sent < 0)
        sent = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)link->out.length;
    buffer_consume(&link->out, (size_t)sent);
    if (link->out.length == 0)
        buffer_drop(&link->out);
}

static void on_flush(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, flush);
    write_queue(link);
    while (!is_crowded(link) && !list_empty(&link->waiters)) {
        struct waiter *waiter = list_first(&link->waiters, struct waiter, node);
        list_remove(&waiter->node);
        waiter->done(waiter, NULL);
    }

    if (link->out.length > MAX_UNSENT_BYTES)
        break_link(link, "it does not read");
    else
        watch_start(&link->watch, link->fd, EPOLLIN | (link->out.length > 0 ? EPOLLOUT : 0),
                    on_socket);
}

static void flush_soon(struct link *link)
{
    timer_start(&link->flush, 0, on_flush);
}

/* Moves the frames that the window covers to the socket's queue. May free the stream. */
static void release_frames(struct link *link, struct stream *stream)
{
    while (stream->waiting.length > 0) {
        size_t size = HEADER_BYTES + peek_header(stream->waiting.data).length;
        if (size > stream->window)
            return;
        stream->window -= size;
        buffer_append(&link->out, stream->waiting.data, size);
        buffer_consume(&stream->waiting, size);
        flush_soon(link);
    }
    buffer_drop(&stream->waiting);
    if (stream->retired)
        free_stream(stream);
}

/* A large frame is copied only if the socket does not take it at once. */
static void send_for_relay(struct link *link, uint32_t id, unsigned type, struct slice body)
{
    struct link_header header = header_for(id, type, false, body.length);
    struct iovec parts[] = { { &header, sizeof header }, { (char *)body.data, body.length } };
    const struct msghdr frame = { .msg_iov = parts, .msg_iovlen = LENGTH(parts) };
    bool is_direct = link->out.length == 0 && body.length >= LINK_FRAME_BYTES / 4;
    ssize_t sent = is_direct ? sendmsg(link->fd, &frame, MSG_NOSIGNAL) : 0;
    if (sent == (ssize_t)(sizeof header + body.length))
        return;
    put_frame(&link->out, id, type, false, body);
    buffer_consume(&link->out, (size_t)MAX(sent, 0));
    flush_soon(link);
}

void link_send_shunted(struct link *link, uint32_t id, unsigned type, size_t length)
{
    struct link_header header = header_for(id, type, false, length);
    buffer_append(&link->out, &header, sizeof header);
    write_queue(link);
    ssize_t poured = link->out.length == 0 ? shunt_pour(link->fd, length) : 0;
    size_t left = length - (size_t)MAX(poured, 0);
    if (left == 0)
        return;
    shunt_empty(buffer_reserve(&link->out, left), left);
    buffer_commit(&link->out, left);
    if (link->fd >= 0)
        flush_soon(link);
    else
        buffer_drop(&link->out);
}

void link_send(struct link *link, uint32_t id, unsigned type, struct slice fields)
{
    if (link->fd < 0)
        return;
    if (id >= STREAM_FIRST_RELAY) {
        send_for_relay(link, id, type, fields);
        return;
    }
    struct stream *stream = get_stream(link, id);
    do {
        struct slice body = { fields.data, MIN(fields.length, LINK_FRAME_BYTES) };
        fields = slice_from(fields, body.length);
        size_t size = HEADER_BYTES + body.length;
        bool waits = stream->waiting.length > 0 || size > stream->window;
        put_frame(waits ? &stream->waiting : &link->out, id, type, fields.length > 0, body);
        if (!waits) {
            stream->window -= size;
            flush_soon(link);
        }
    } while (fields.length > 0);
    release_frames(link, stream);
}

void link_send_number(struct link *link, uint32_t id, unsigned type, uint64_t number)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, number);
    link_send(link, id, type, buffer_slice(&fields));
}

size_t link_backlog(struct link *link, uint32_t id)
{
    struct stream *stream = find_stream(link, id);
    return stream != NULL ? stream->waiting.length : 0;
}

void link_retire(struct link *link, uint32_t id)
{
    struct stream *stream = find_stream(link, id);
    if (stream != NULL) {
        stream->retired = true;
        release_frames(link, stream);
    }
}

static void give_credit(struct link *link, struct stream *stream, size_t frame_bytes)
{
    stream->handled += frame_bytes;
    if (stream->handled < LINK_WINDOW_BYTES / 2)
        return;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, stream->handled);
    put_frame(&link->out, stream->id, MESSAGE_CREDIT, false, buffer_slice(&fields));
    stream->handled = 0;
    flush_soon(link);
}

/* The functions from here on return what was wrong with a frame, or NULL. */

static const char *take_credit(struct link *link, uint32_t id, struct slice body)
{
    struct wire fields = { .rest = body };
    uint64_t credit = wire_number(&fields);
    struct stream *stream = find_stream(link, id);
    if (!wire_finished(&fields))
        return "malformed credit";
    if (stream == NULL)
        return NULL; /* It crossed the stream's end. */
    if (credit > LINK_WINDOW_BYTES - stream->window)
        return "credit for more than was sent";

    stream->window += credit;
    release_frames(link, stream);
    if (link->events->drained != NULL)
        link->events->drained(link);
    return NULL;
}

static const char *deliver(struct link *link, struct link_header header, struct slice message)
{
    struct wire fields = { .rest = message };
    return link->events->message(link, header.stream, header.type, &fields) ? NULL
                                                                            : "a malformed message";
}

static const char *take_frame(struct link *link, struct slice frame)
{
    struct link_header header = peek_header(frame.data);
    struct slice body = slice_from(frame, sizeof header);
    if (header.type == MESSAGE_CREDIT)
        return take_credit(link, header.stream, body);

    int64_t most = link->events->admit(link, header.stream, header.type);
    if (most < 0)
        return "a message out of turn";
    if (header.stream >= STREAM_FIRST_RELAY)
        return header.more || body.length > (uint64_t)most ? "an oversized message"
                                                           : deliver(link, header, body);
    struct stream *stream = get_stream(link, header.stream);
    if (stream->partial.length > 0 && stream->partial_type != header.type)
        return "a message inside another";
    if (stream->partial.length + body.length > (uint64_t)most)
        return "an oversized message";
    give_credit(link, stream, sizeof header + body.length);

    if (header.more || stream->partial.length > 0) {
        stream->partial_type = header.type;
        buffer_add(&stream->partial, body);
    }
    if (header.more)
        return NULL;

    /* Ours now, because the handler may retire the stream. */
    OWNED_BUFFER whole = stream->partial;
    stream->partial = (struct buffer){ 0 };
    return deliver(link, header, whole.length > 0 ? buffer_slice(&whole) : body);
}

/* Of the frame that begins so, or of its header if not even that is there. 0 if it is malformed. */
static size_t frame_size(struct slice start)
{
    if (start.length < HEADER_BYTES)
        return HEADER_BYTES;
    struct link_header header = peek_header(start.data);
    size_t most = header.stream >= STREAM_FIRST_RELAY ? LINK_RELAY_FRAME_BYTES : LINK_FRAME_BYTES;
    return header.length > most || header.type >= MESSAGE_TYPE_COUNT || header.more > 1
               ? 0
               : HEADER_BYTES + header.length;
}

/* Only a frame that a read has cut in two is copied, into `in`. */
static const char *take_frames(struct link *link, struct slice bytes)
{
    const char *why = NULL;
    while (why == NULL) {
        bool is_cut = link->in.length > 0;
        struct slice start = is_cut ? buffer_slice(&link->in) : bytes;
        size_t size = frame_size(start);
        if (size == 0)
            return "a malformed frame";
        if (size <= start.length) {
            why = take_frame(link, (struct slice){ start.data, size });
            bytes = slice_from(bytes, is_cut ? 0 : size);
            buffer_drop(&link->in);
        } else if (bytes.length > 0) {
            size_t count = MIN(bytes.length, size - link->in.length);
            buffer_append(&link->in, bytes.data, count);
            bytes = slice_from(bytes, count);
        } else {
            break;
        }
    }
    return why;
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct link *link = CONTAINER_OF(watch, struct link, watch);
    if (events & EPOLLOUT)
        flush_soon(link);
    if (events == EPOLLOUT)
        return;

    /* One read for each turn, so that a flood cannot starve the other links. */
    static char bytes[HEADER_BYTES + LINK_RELAY_FRAME_BYTES];
    /* One that ends a cut frame goes no further, or the next would be cut too. */
    bool is_cut = link->in.length >= HEADER_BYTES;
    size_t most = is_cut ? frame_size(buffer_slice(&link->in)) - link->in.length : sizeof bytes;
    ssize_t count = read(link->fd, is_cut ? buffer_reserve(&link->in, most) : bytes, most);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        break_link(link, NULL);
        return;
    }
    if (is_cut)
        buffer_commit(&link->in, (size_t)count);
    const char *why = take_frames(link, (struct slice){ bytes, is_cut ? 0 : (size_t)count });
    if (why != NULL)
        break_link(link, why);
}

void link_open(struct link *link, int fd, const struct link_events *events)
{
    *link = (struct link){ .fd = fd, .events = events };
    list_init(&link->streams);
    list_init(&link->waiters);
    watch_start(&link->watch, fd, EPOLLIN, on_socket);
}

void link_close(struct link *link)
{
    watch_stop(&link->watch);
    timer_stop(&link->flush);
    fd_drop(&link->fd);
    buffer_drop(&link->in);
    buffer_drop(&link->out);
    list_for_each (stream, &link->streams, struct stream, node)
        free_stream(stream);
}
