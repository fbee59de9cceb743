/* A service's answer, rewritten for the sandbox. Its body is chunked, so that a cut shows as one.
 */
#pragma once

#include "base/error.h"
#include "server/egress/scrub.h"

struct service_reply {
    const char *url; /* That was called. Borrowed. */
    bool to_head;    /* The method was HEAD. */
    struct scrub scrub;
    struct buffer head;
    unsigned status;
    bool begun;        /* The head has gone into `out`. */
    struct buffer out; /* For the owner to consume. */
};

void service_reply_init(struct service_reply *reply, const char *url, bool to_head,
                        const char *secret);
void service_reply_drop(struct service_reply *reply);

/* One whole line of a head or of trailers. Fails for an answer that cannot be scrubbed. */
bool service_reply_line(struct service_reply *reply, struct slice line, struct error *err);
void service_reply_data(struct service_reply *reply, struct slice bytes);
void service_reply_end(struct service_reply *reply);

/* Answers in the service's place, unless its own answer has begun. */
void service_reply_fail(struct service_reply *reply, const struct error *err);
