/* The head of a request to the proxy. Whatever could be read in two ways is refused. */
#pragma once

#include "server/egress/destination.h"

#define PROXY_HEAD_MAX_BYTES (32 * KIB)

/* Its slices borrow from the text. */
struct proxy_head {
    enum {
        HEAD_CONNECT,
        HEAD_FORWARD, /* For an http:// URL. */
        HEAD_LOCAL,   /* For the proxy's own port, with no `destination`. */
    } kind;
    struct destination destination;
    struct slice method, path, version;
    struct slice headers; /* Lines that each end in CRLF. */
    int64_t body_bytes;   /* -1 if it is chunked. */
};

/* With its empty line. 0 if it is not all there yet. */
size_t proxy_head_length(struct slice text);

bool proxy_head_parse(struct proxy_head *head, struct slice text, struct error *err);

/* Takes the next of a parsed head's headers off *lines. False at their end. */
bool proxy_head_next(struct slice *lines, struct slice *name, struct slice *value);

/* Whether a header concerns only the way to the proxy. */
bool proxy_head_is_hop(struct slice name);

/*
 * For the next hop: with the URL's own Host, and as the last request of its connection. `for_proxy`
 * is NULL, or more header lines for a proxy, which then gets the whole URL.
 */
void proxy_head_forward(const struct proxy_head *head, const char *for_proxy, struct buffer *out);
