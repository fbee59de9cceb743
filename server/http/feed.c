#include "server/http/feed.h"

#include <sys/param.h>

#include "server/http/reply.h"

static bool is_waiting(const struct feed *feed)
{
    return !feed->paused && feed->out.length == 0 && !feed->ended && !feed->aborted;
}

static void on_heartbeat(struct timer *timer)
{
    struct feed *feed = CONTAINER_OF(timer, struct feed, heartbeat_timer);
    feed->heartbeat_due = true;
    feed_wake(feed);
    timer_start(timer, feed->heartbeat_ms, on_heartbeat);
}

static ssize_t on_pull(struct request *request, char *out, size_t most)
{
    struct feed *feed = request->context;
    if (is_waiting(feed))
        feed->refill(feed);
    if (is_waiting(feed) && feed->heartbeat_due) {
        buffer_puts(&feed->out, feed->heartbeat);
        feed->heartbeat_due = false;
    }
    if (feed->paused)
        return STREAM_WAIT;
    if (feed->out.length == 0)
        return feed->aborted ? STREAM_ABORT : feed->ended ? STREAM_END : STREAM_WAIT;

    size_t count = MIN(most, feed->out.length);
    memcpy(out, feed->out.data, count);
    buffer_consume(&feed->out, count);
    if (feed->out.length == 0)
        buffer_drop(&feed->out);
    budget_set(&request->charge, feed->out.length);
    return (ssize_t)count;
}

static void close_if_done(struct feed *feed)
{
    if (feed->request != NULL || feed->paused)
        return;
    buffer_drop(&feed->out);
    feed->closed(feed);
}

static void on_finished(struct request *request)
{
    struct feed *feed = request->context;
    feed->request = NULL;
    timer_stop(&feed->heartbeat_timer);
    close_if_done(feed);
}

void feed_start(struct feed *feed, struct request *request, const char *type)
{
    feed->request = request;
    request->context = feed;
    request->finished = on_finished;
    if (feed->heartbeat != NULL)
        timer_start(&feed->heartbeat_timer, feed->heartbeat_ms, on_heartbeat);
    reply_stream(request, type, on_pull);
}

void feed_wake(struct feed *feed)
{
    if (feed->request != NULL && !feed->paused)
        request_continue(feed->request);
}

void feed_pause(struct feed *feed)
{
    feed->paused = true;
}

void feed_resume(struct feed *feed)
{
    feed->paused = false;
    feed_wake(feed);
    close_if_done(feed);
}
