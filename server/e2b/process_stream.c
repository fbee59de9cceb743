#include "server/e2b/process_stream.h"

#include "server/e2b/connect.h"
#include "server/e2b/process_end.h"
#include "server/json/base64.h"
#include "server/session/follower.h"

struct stream {
    struct connect_stream connect;
    struct follower follower;
    bool following, started;
};

static void send_start(struct stream *stream, int pid)
{
    stream->started = true;
    connect_send(&stream->connect, json_pack("{s:{s:{s:i}}}", "event", "start", "pid", pid));
}

static void send_output(struct stream *stream, const struct event *event)
{
    bool has_terminal = stream->follower.execution->request.terminal.columns != 0;
    OWNED_BUFFER json = { 0 };
    buffer_printf(&json, "{\"event\":{\"data\":{\"%s\":\"",
                  has_terminal                  ? "pty"
                  : event->which == TEXT_STDERR ? "stderr"
                                                : "stdout");
    base64_append(&json, buffer_slice(&event->text));
    buffer_puts(&json, "\"}}}");
    connect_send_text(&stream->connect, buffer_slice(&json));
}

static void send_refusal(struct stream *stream, struct slice text)
{
    struct error err;
    struct slice line = slice_split(&text, '\n');
    error_set(&err, ERROR_INVALID_REQUEST, "%.*s", (int)line.length, line.data);
    connect_end(&stream->connect, &err);
}

static void send_end(struct stream *stream, const struct execution *execution)
{
    struct error err;
    bool ok = process_end_check(execution, &err) &&
              (!stream->follower.overrun ||
               fail(&err, ERROR_QUOTA, "output was lost, because it was not read in time"));
    if (ok)
        connect_send(&stream->connect, process_end_event(execution));
    connect_end(&stream->connect, ok ? NULL : &err);
}

static void refill(struct connect_stream *connect)
{
    struct stream *stream = CONTAINER_OF(connect, struct stream, connect);
    struct event *event;
    while (connect->feed.out.length < ON_LOOP_BYTES &&
           (event = follower_read(&stream->follower)) != NULL) {
        if (event->type == EVENT_STARTED)
            send_start(stream, stream->follower.execution->pid);
        else if (event->type == EVENT_TEXT && stream->started)
            send_output(stream, event);
        else if (event->type == EVENT_TEXT) /* Why it could not start. */
            send_refusal(stream, buffer_slice(&event->text));
        else if (event->type == EVENT_DONE)
            send_end(stream, event->execution);
        event_unref(event);
    }
}

static void on_news(struct follower *follower)
{
    feed_wake(&CONTAINER_OF(follower, struct stream, follower)->connect.feed);
}

/* Or the command would go on waiting for a client that does not read. */
static void stop_following(struct connect_stream *connect)
{
    struct stream *stream = CONTAINER_OF(connect, struct stream, connect);
    if (stream->following)
        follower_stop(&stream->follower);
    stream->following = false;
}

static void on_closed(struct connect_stream *connect)
{
    stop_following(connect);
    free(CONTAINER_OF(connect, struct stream, connect));
}

void process_stream(struct request *request, const struct process *process)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->connect = (struct connect_stream){
        .refill = refill,
        .closed = on_closed,
        .expired = stop_following,
        .keepalive = "{\"event\":{\"keepalive\":{}}}",
    };
    connect_start(&stream->connect, request);
    if (process->execution != NULL) {
        stream->following = true;
        stream->follower.wake = on_news;
        follower_start(&stream->follower, process->execution);
        return;
    }
    send_start(stream, process->pid);
    connect_send(&stream->connect, json_incref(process->ending));
    connect_end(&stream->connect, NULL);
}
