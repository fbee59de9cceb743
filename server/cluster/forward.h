/* Passing a client's request to another node, and its reply back, as fast as each side takes it. */
#pragma once

#include "server/cluster/peer.h"

enum forward_outcome {
    FORWARD_RELAYED, /* The reply has begun. With the others there has been none. */
    FORWARD_UNSENT,
    FORWARD_IN_DOUBT,
};

struct forward_terms {
    struct node *node;
    enum leg leg;
    struct slice body;
    bool outlasts_client; /* Until the reply begins. */

    /* Called once, perhaps at once. After FORWARD_RELAYED it must start no request. */
    void (*ended)(void *context, enum forward_outcome outcome);
    void *context;
};

/* Both take over the request's `context`, `client_gone` and `finished`. */
void forward_start(struct request *request, const struct forward_terms *terms);

/* For a request whose body has not been read. It always replies. */
void forward_unread(struct request *request, struct node *node);
