/*
 * One end of a TCP connection that crosses the link: a socket, joined to a stream.
 *
 * Each end sends only a window's worth ahead of what the other has TAKEN, so a slow socket holds up
 * its own connection and no other. Each says CLOSE once, and the stream is over when both have.
 * A CLOSE without a SHUT before it resets the other's socket, so that a cut shows as one.
 */
#pragma once

#include "sandbox/link.h"

/* What may wait in the server, and in the sandbox, whose memory is the session's own. */
#define RELAY_OUTWARD_BYTES (128 * KIB)
#define RELAY_INWARD_BYTES (1 * MIB)

struct relay;

struct relay_events {
    /* The owner frees it. Never called from within another of these functions. */
    void (*gone)(struct relay *relay);

    /* Optional: `waiting` has grown, or the peer has shut. Without it, all is cleared. */
    void (*arrived)(struct relay *relay);

    /* Optional. Of each read and write. False to abort. */
    bool (*passes)(struct relay *relay, size_t bytes);

    /* Optional: takes what was read from the socket, in place of relay_send. */
    void (*heard)(struct relay *relay, struct slice bytes);
};

struct relay {
    struct link *link;
    uint32_t stream;
    const struct relay_events *events;

    struct buffer preface; /* The owner's own bytes, which are written first. */
    struct buffer waiting; /* The peer's. */
    size_t cleared;        /* How many of those may be written. */
    bool peer_shut;
    bool opaque; /* Set by the owner: what is read from now on need not be `heard`. */

    int fd;
    struct watch watch;
    struct waiter turn; /* To add to the link. */
    struct timer ending;
    size_t most_waiting, most_window;
    int64_t window;
    size_t unreported; /* Taken, but too little to be worth a message. */
    bool streaming;    /* The last read was large. */
    bool deaf;         /* The socket takes no more. */
    bool was_reset;    /* A write found that out, so reading will seem to end well. */
    bool shut, closed, peer_closed;
};

/* With no socket yet. */
void relay_init(struct relay *relay, struct link *link, uint32_t stream, bool in_sandbox,
                const struct relay_events *events);

/* Takes a connected, non-blocking socket. */
void relay_attach(struct relay *relay, int fd);

/* As in link_events. */
int64_t relay_admit(const struct relay *relay, unsigned type);
bool relay_take(struct relay *relay, unsigned type, struct wire *fields);

/* After adding to `preface` or `cleared`. */
void relay_pump(struct relay *relay);

/* Removes bytes from the front of `waiting`, and lets the peer send as many more. */
void relay_consume(struct relay *relay, size_t bytes);

/* The same, for all that has not been cleared. */
void relay_discard(struct relay *relay);

/* For an owner that speaks in a socket's place. The first may overdraw the window by a little. */
void relay_send(struct relay *relay, struct slice bytes);
void relay_shut(struct relay *relay);

/* Closes the socket now. `gone` follows once the peer has answered. Harmless to repeat. */
void relay_close(struct relay *relay);

/* For when the link has gone. Nothing is sent, and no event follows. */
void relay_drop(struct relay *relay);
