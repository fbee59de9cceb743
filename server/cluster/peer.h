/* What every request from one node to another has, and how the other tells it from a client's. */
#pragma once

#include "server/cluster/nodes.h"
#include "server/egress/fetch.h"
#include "server/http/request.h"

/* A client may choose a node with this. With LEG_HOME it is otherwise the proxy's choice. */
#define NODE_HEADER "Warmcell-Node"

/* That member, or NULL. */
struct node *peer_chosen_node(const struct request *request);

/* How far a request has come. Each node passes it on with a higher one, so none goes in circles. */
enum leg {
    LEG_CLIENT,
    LEG_OWNER, /* Sent unread to the node that it names. */
    LEG_HOME,  /* Sent to the node that settles its name, or its Idempotency-Key. */
    LEG_LAST,
    LEG_COPY, /* One of those that go to every node. */
};

/* Sets request->leg. */
bool peer_read_leg(struct request *request, struct error *err);

struct peer_request {
    struct fetch fetch;
    struct curl_slist *headers;
    struct node *node;
};

/* False if it has no address, or has been silent. Trying would then only keep a client waiting. */
bool peer_is_worth_trying(const struct node *node);

/* With the headers of `origin`, if that is not NULL. The caller sets the body, and starts it. */
void peer_prepare(struct peer_request *peer, struct node *node, enum leg leg, const char *method,
                  const char *target, const struct request *origin, fetch_handler *done);

/* Copies it. */
void peer_set_body(struct peer_request *peer, struct slice body);
void peer_drop(struct peer_request *peer);

/* Whether a header is about one connection, and so is not passed on. */
bool peer_is_hop_header(const char *name);
