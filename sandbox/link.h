/*
 * The one byte stream between the server and a sandbox.
 *
 * Messages travel on numbered streams, cut into frames. Each stream has its own window, which the
 * receiver reopens as it handles frames, so a large message holds up only its own stream. The peer
 * is not trusted: any breach of the framing or of a size limit breaks the link.
 *
 * Relays keep windows of their own, so the link holds nothing for their streams, and each of their
 * messages is one frame.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/loop.h"
#include "base/waiter.h"
#include "sandbox/wire.h"

#define LINK_FRAME_BYTES (64 * KIB)
#define LINK_RELAY_FRAME_BYTES (256 * KIB)
#define LINK_WINDOW_BYTES (256 * KIB)

/* Little-endian on the wire. */
struct link_header {
    uint32_t length; /* Of what follows, at most a frame of its kind. */
    uint32_t stream;
    uint16_t type;
    uint16_t more; /* 1 if the message goes on in the stream's next frame. */
};

struct link;

struct link_events {
    /* The most bytes that this message may have, or -1 to refuse it. Asked for every frame. */
    int64_t (*admit)(struct link *link, uint32_t stream, unsigned type);

    /* False if the message is malformed. May call anything but link_close. */
    bool (*message)(struct link *link, uint32_t stream, unsigned type, struct wire *fields);

    /* Optional: the peer made room, so link_backlog may have fallen. */
    void (*drained)(struct link *link);

    /* The link is closed, and its owner may free it. `why` is NULL if the peer hung up. */
    void (*broken)(struct link *link, const char *why);
};

struct link {
    int fd;
    const struct link_events *events;
    struct watch watch;
    struct timer flush;
    struct buffer in, out;
    struct list streams;
    struct list waiters; /* For room. */
};

/* Takes `fd`, a non-blocking stream socket. */
void link_open(struct link *link, int fd, const struct link_events *events);

/* Harmless to repeat. Unsent messages are lost. */
void link_close(struct link *link);

/* Queues a message. All that is queued in one turn of the loop leaves together. */
void link_send(struct link *link, uint32_t id, unsigned type, struct slice fields);
void link_send_number(struct link *link, uint32_t id, unsigned type, uint64_t number);

/* For a relay. The message is all that the shunt holds, which is then empty. */
void link_send_shunted(struct link *link, uint32_t id, unsigned type, size_t length);

/* Bytes that wait for the stream's window. A producer pauses while this is large. */
size_t link_backlog(struct link *link, uint32_t id);

/*
 * Relays add nothing while the socket's queue is long, so that it holds little memory and an
 * interrupt has little before it. False if it is: `waiter` is then called when its turn has come.
 */
bool link_has_room(struct link *link, struct waiter *waiter);

/* Forgets a stream once what is queued on it has left. Its number must not be used again. */
void link_retire(struct link *link, uint32_t id);
