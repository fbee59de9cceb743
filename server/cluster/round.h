/* Short requests to some nodes at once, whose replies are kept until all have ended. */
#pragma once

#include "server/cluster/peer.h"

struct call {
    struct node *node;
    unsigned status; /* 0 if no whole reply came. */
    bool timed_out;
    struct buffer reply;

    struct peer_request peer;
    struct round *round;
    struct charge charge;
    struct list link, open;
};

struct round {
    void (*done)(struct round *round); /* Called once, and never from within these functions. */
    struct account *account;
    bool withheld;
    struct list calls;
    size_t pending;
    struct timer timer;
};

#define calls_for_each(item, round) list_for_each (item, &(round)->calls, struct call, link)

/*
 * How many calls may be open already, if a round is to make its own. Each takes a descriptor. An
 * account that has few of them may go beyond this, so that no other can shut it out.
 */
enum round_room {
    ROOM_FOR_ANYONE = 64,
    ROOM_FOR_TENANTS = 256,
    ROOM_FOR_OURSELVES = 1024,
};

/* Add the calls, if any, in the same turn of the loop. `account` is NULL for our own. */
void round_begin(struct round *round, struct account *account, enum round_room room,
                 void (*done)(struct round *round));

/* Frees the calls, once they have ended. */
void round_drop(struct round *round);

/* For a round that is allocated by itself, and whose replies nobody wants. */
void round_free(struct round *round);

/* A GET that takes no room, and is tried even on a node that has been silent. */
void round_poll(struct round *round, struct node *node, const char *target);

/* A POST to each of the other members. */
void round_ask_others(struct round *round, const char *target, const json_t *body);

/* A client's request, with another method, target and body. */
void round_copy(struct round *round, struct node *node, const struct request *request,
                const char *method, const char *target, struct slice body);

/* False if there was no room, and so no node was asked. */
bool round_check_whole(const struct round *round, struct error *err);

/* A new value, or NULL unless it was a 200 with JSON. Safe on any thread. */
json_t *call_parse(const struct call *call);
