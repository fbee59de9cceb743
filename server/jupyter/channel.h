/*
 * All that Jupyter's clients have going with one session: their connections, and their requests,
 * which are answered one at a time and in order. It lasts as long as there are any of either.
 *
 * The session's own queue is not used for that order, because an error must also abort the
 * requests that are still on their way. See cell.c.
 */
#pragma once

#include "server/jupyter/call.h"
#include "server/session/session.h"

struct channel {
    struct session *session; /* A reference, but no hold: a connection alone is not a use. */
    unsigned references;
    struct list clients;

    struct list calls; /* The first is being answered. */
    size_t call_count;
    struct charge charge;
    int64_t last_arrival_us;

    struct event_reader reader;
    bool restarted; /* Its clients have yet to hear. */
    struct timer step;
};

/* A reference to the session's, which is made if it has none. */
struct channel *channel_open(struct session *session);
struct channel *channel_ref(struct channel *channel);
void channel_unref(struct channel *channel);

size_t channel_count_connections(struct session *session);

/* Takes the call, unless too many are waiting. */
bool channel_enqueue(struct channel *channel, struct call *call, struct error *err);

/* That of the first call. Borrowed, or NULL. */
struct execution *channel_cell(const struct channel *channel);

/* The cells that have not been started will not be. */
void channel_abort_waiting(struct channel *channel);

/* Stops the running cell. If that finds the channel between two, it aborts those that wait. */
void channel_interrupt(struct session *session);

/* The first call may be able to go on. */
void channel_wake(struct channel *channel);
void channel_wake_in(struct channel *channel, int64_t delay_ms);

/* Takes the message. `asker` is the client that it is paced for, or NULL. */
void channel_broadcast(struct channel *channel, struct message *message, struct client *asker);
void channel_announce(struct channel *channel, const char *parent, const char *state);
