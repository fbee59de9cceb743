/* One connection to the proxy. No byte of the sandbox's leaves before it has been judged. */
#pragma once

#include "sandbox/relay.h"
#include "server/egress/answer.h"
#include "server/egress/chunks.h"
#include "server/egress/dial.h"
#include "server/egress/egress.h"

struct tunnel {
    struct list node;
    struct egress *egress;
    struct relay relay;

    /* What the sandbox's next bytes are. */
    enum {
        TUNNEL_HEAD,
        TUNNEL_HELLO, /* The first after a CONNECT. */
        TUNNEL_OPAQUE,
        TUNNEL_BODY, /* Of a plain request. What follows that is thrown away. */
        TUNNEL_REFUSED,
    } phase;
    struct destination destination;
    struct chunks body;
    struct answer answer;
    struct charge charge;
    struct share *share;
    struct dial *dial;         /* Or NULL. */
    struct service_call *call; /* Or NULL. */
    bool counted;              /* Towards the limits on connections. */
    struct timer deadline;
};

/* Adds it to the egress's, which it leaves by itself when both ends have closed. */
void tunnel_open(struct egress *egress, uint32_t stream);
void tunnel_review(struct tunnel *tunnel);
void tunnel_free(struct tunnel *tunnel);
