#include "sandbox/link.h"

#include <endian.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"

/* An honest peer's windows keep `out` far below this. One that never reads would not. */
#define MAX_UNSENT_BYTES (32 * MIB)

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

static void put_frame(struct buffer *out, uint32_t stream, unsigned type, bool more,
                      struct slice body)
{
    struct link_header header = {
        htole32((uint32_t)body.length),
        htole32(stream),
        htole16((uint16_t)type),
        htole16(more),
    };
    buffer_append(out, &header, sizeof header);
    buffer_add(out, body);
}

static struct link_header peek_header(const struct buffer *frames)
{
    struct link_header header;
    memcpy(&header, frames->data, sizeof header);
    return (struct link_header){ le32toh(header.length), le32toh(header.stream),
                                 le16toh(header.type), le16toh(header.more) };
}

static void on_socket(struct watch *watch, uint32_t events);

static void break_link(struct link *link, const char *why)
{
    link_close(link);
    link->events->broken(link, why);
}

static void on_flush(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, flush);
    ssize_t sent = send(link->fd, link->out.data, link->out.length, MSG_NOSIGNAL);

    /* If the peer has gone, reading finds that out, after its last words. */
    if (sent < 0)
        sent = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)link->out.length;
    buffer_consume(&link->out, (size_t)sent);
    if (link->out.length == 0)
        buffer_drop(&link->out);

    if (link->out.length > MAX_UNSENT_BYTES)
        break_link(link, "it does not read");
    else
        watch_start(&link->watch, link->fd, EPOLLIN | (link->out.length > 0 ? EPOLLOUT : 0),
                    on_socket);
}

static void flush_soon(struct link *link)
{
    if (!timer_running(&link->flush))
        timer_start(&link->flush, 0, on_flush);
}

/* Moves the frames that the window covers to the socket's queue. May free the stream. */
static void release_frames(struct link *link, struct stream *stream)
{
    while (stream->waiting.length > 0) {
        size_t size = sizeof(struct link_header) + peek_header(&stream->waiting).length;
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

void link_send(struct link *link, uint32_t id, unsigned type, struct slice fields)
{
    if (link->fd < 0)
        return;
    struct stream *stream = get_stream(link, id);
    do {
        struct slice body = { fields.data, MIN(fields.length, LINK_FRAME_BYTES) };
        fields = slice_from(fields, body.length);
        size_t size = sizeof(struct link_header) + body.length;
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

static const char *take_frame(struct link *link, struct link_header header, struct slice body)
{
    if (header.type == MESSAGE_CREDIT)
        return take_credit(link, header.stream, body);

    int64_t most = link->events->admit(link, header.stream, header.type);
    if (most < 0)
        return "a message out of turn";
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
    struct wire fields = { .rest = whole.length > 0 ? buffer_slice(&whole) : body };
    if (!link->events->message(link, header.stream, header.type, &fields))
        return "a malformed message";
    return NULL;
}

static const char *take_frames(struct link *link)
{
    while (link->in.length >= sizeof(struct link_header)) {
        struct link_header header = peek_header(&link->in);
        if (header.length > LINK_FRAME_BYTES || header.type >= MESSAGE_TYPE_COUNT ||
            header.more > 1)
            return "a malformed frame";
        if (link->in.length < sizeof header + header.length)
            break;
        const char *why = take_frame(
            link, header, (struct slice){ link->in.data + sizeof header, header.length });
        if (why != NULL)
            return why;
        buffer_consume(&link->in, sizeof header + header.length);
    }
    if (link->in.length == 0)
        buffer_drop(&link->in);
    return NULL;
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct link *link = CONTAINER_OF(watch, struct link, watch);
    if (events & EPOLLOUT)
        flush_soon(link);
    if (events == EPOLLOUT)
        return;

    /* One read for each turn, so that a flood cannot starve the other links. */
    static char bytes[LINK_FRAME_BYTES + sizeof(struct link_header)];
    ssize_t count = read(link->fd, bytes, sizeof bytes);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        break_link(link, NULL);
        return;
    }
    buffer_append(&link->in, bytes, (size_t)count);
    const char *why = take_frames(link);
    if (why != NULL)
        break_link(link, why);
}

void link_open(struct link *link, int fd, const struct link_events *events)
{
    *link = (struct link){ .fd = fd, .events = events };
    list_init(&link->streams);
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
