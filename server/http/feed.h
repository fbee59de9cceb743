/* A streamed reply that is made piece by piece, and no faster than its client reads. */
#pragma once

#include "server/http/request.h"

struct feed {
    /* May add to `out`, pause, or set `ended` or `aborted`. If it does none, it waits for a wake.
     */
    void (*refill)(struct feed *feed);

    /* The reply is over, whole or not, and it is not paused. The owner may free it. */
    void (*closed)(struct feed *feed);

    struct buffer out;
    struct request *request; /* NULL once the reply is over. */
    bool paused, ended, aborted;

    /* Optional. Sent at this interval, unless there is something else to send. */
    const char *heartbeat;
    int64_t heartbeat_ms;
    struct timer heartbeat_timer;
    bool heartbeat_due;
};

/* Takes over the request's `context` and `finished`. */
void feed_start(struct feed *feed, struct request *request, const char *type);

/* There may be something to send. */
void feed_wake(struct feed *feed);

/* Around a job that fills `out`, or anything else that must not see the feed freed. */
void feed_pause(struct feed *feed);
void feed_resume(struct feed *feed);

/* error_for_client, for an error that goes into the reply. */
static inline const struct error *feed_error(const struct feed *feed, const struct error *err)
{
    return error_for_client(err, feed->request != NULL ? feed->request->trace_id : NULL);
}
