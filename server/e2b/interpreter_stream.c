#include "server/e2b/interpreter_stream.h"

#include <sys/param.h>

#include "server/e2b/interpreter_lines.h"
#include "server/http/feed.h"
#include "server/limits/limits.h"
#include "server/session/follower.h"
#include "server/session/session.h"

#define GATHER_BYTES MIB
enum { GATHER_MS = 100, KEEPALIVE_MS = 5000 };

struct stream {
    struct feed feed;
    struct follower follower;
    struct session *sandbox;
    struct event *event; /* Read, and to be sent after the text. */
    struct job job;

    /* Programs expect what was printed at one go in one piece, as `logs.stdout[0]`. */
    struct buffer text;
    enum text_stream which;
    struct charge charge;
    struct timer gathering;
    bool text_due;
};

static void on_gathered(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, gathering);
    stream->text_due = true;
    feed_wake(&stream->feed);
}

static void drop_event(struct stream *stream)
{
    event_unref(stream->event);
    stream->event = NULL;
}

/* Reads on until there is no event, or one that cannot join the text. */
static void gather(struct stream *stream)
{
    while (stream->event != NULL || (stream->event = follower_read(&stream->follower)) != NULL) {
        const struct event *event = stream->event;
        if (event->type != EVENT_TEXT || stream->text.length >= GATHER_BYTES ||
            (stream->text.length > 0 && event->which != stream->which))
            return;
        if (stream->text.length == 0) {
            stream->which = event->which;
            stream->text_due = false;
            timer_start(&stream->gathering, GATHER_MS, on_gathered);
        }
        buffer_add(&stream->text, buffer_slice(&event->text));
        budget_set(&stream->charge, stream->text.length);
        drop_event(stream);
    }
}

/* Like E2B, it passes over updates of a display and requests to clear the output. */
static void render(struct job *job)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    const struct event *event = stream->event;
    struct buffer *out = &stream->feed.out;
    if (stream->text.length > 0)
        lines_put_text(out, stream->which, buffer_slice(&stream->text));
    else if (event->type == EVENT_STARTED)
        lines_put_count(out, event->execution_count);
    else if (event->type == EVENT_DISPLAY && event->display.kind != DISPLAY_UPDATE)
        lines_put_result(out, &event->display);
    else if (event->type == EVENT_DONE)
        lines_put_end(out, event->execution, stream->follower.overrun);
}

static void finish_rendering(struct stream *stream)
{
    if (stream->text.length > 0) {
        buffer_drop(&stream->text);
        budget_set(&stream->charge, 0);
    } else {
        stream->feed.ended = stream->event->type == EVENT_DONE;
        drop_event(stream);
    }
}

static void on_rendered(struct job *job)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    finish_rendering(stream);
    feed_resume(&stream->feed);
}

/* A reply that breaks off is what makes the SDKs ask whether the sandbox was killed. */
static bool is_killed(const struct stream *stream)
{
    return stream->text.length == 0 && stream->event->type == EVENT_DONE &&
           stream->event->execution->stop == STOP_SESSION_ENDED;
}

static void refill(struct feed *feed)
{
    struct stream *stream = CONTAINER_OF(feed, struct stream, feed);
    while (!feed->ended && feed->out.length < ON_LOOP_BYTES) {
        gather(stream);
        if (stream->event == NULL && !(stream->text.length > 0 && stream->text_due))
            break;
        if ((feed->aborted = is_killed(stream)))
            return;
        if ((stream->text.length > 0 ? stream->text.length : stream->event->bytes) >
            ON_LOOP_BYTES) {
            feed_pause(feed);
            work_submit(LANE_JSON, &stream->job, render, on_rendered);
            return;
        }
        render(&stream->job);
        finish_rendering(stream);
    }
}

static void on_news(struct follower *follower)
{
    feed_wake(&CONTAINER_OF(follower, struct stream, follower)->feed);
}

static void on_closed(struct feed *feed)
{
    struct stream *stream = CONTAINER_OF(feed, struct stream, feed);
    timer_stop(&stream->gathering);
    if (stream->event != NULL)
        drop_event(stream);
    buffer_drop(&stream->text);
    budget_set(&stream->charge, 0);

    session_abandon(stream->follower.execution);
    follower_stop(&stream->follower);
    session_unref(stream->sandbox);
    free(stream);
}

void interpreter_stream(struct request *request, struct execution *execution)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->feed = (struct feed){
        .refill = refill,
        .closed = on_closed,
        .heartbeat = LINE_KEEPALIVE,
        .heartbeat_ms = MIN(KEEPALIVE_MS, seconds_to_ms(limits.heartbeat_s)),
    };
    stream->follower.wake = on_news;
    stream->sandbox = session_ref(execution->session);
    stream->charge.account = request->charge.account;
    follower_start(&stream->follower, execution);
    feed_start(&stream->feed, request, "application/x-ndjson");
}
