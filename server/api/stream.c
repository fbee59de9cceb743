/* Server-sent events: of one execution, or of a whole session. */
#include <inttypes.h>

#include "server/api/answer.h"
#include "server/api/rest.h"
#include "server/http/feed.h"
#include "server/http/headers.h"
#include "server/json/text.h"
#include "server/limits/limits.h"
#include "server/session/codec.h"

#define GAP "event: gap\ndata: {}\n\n"

struct stream {
    struct feed feed;
    struct event_reader reader;
    struct session *session;
    struct execution *execution; /* The only one of interest, or NULL for everything. */
    struct answer_terms terms;
    struct view view;
    struct event *event; /* Being rendered. */
    struct job job;
};

bool stream_wanted(const struct request *request)
{
    return request_header_has(request, "Accept", "text/event-stream");
}

/* Valid JSON has line breaks only between its tokens, where a space does as well. */
static void put_event(struct buffer *out, uint64_t id, const char *name, struct buffer *json)
{
    for (size_t i = 0; i < json->length; i++)
        if (json->data[i] == '\n' || json->data[i] == '\r')
            json->data[i] = ' ';
    if (id != 0)
        buffer_printf(out, "id: %" PRIu64 "\n", id);
    buffer_printf(out, "event: %s\ndata: ", name);
    buffer_add(out, buffer_slice(json));
    buffer_puts(out, "\n\n");
}

/* In a session's stream an output has to say whose it is. */
static void put_output(struct stream *stream, const struct event *event, uint64_t id,
                       struct buffer *output)
{
    OWNED_BUFFER wrapped = { 0 };
    bool is_update = event->type == EVENT_UPDATE;
    if (stream->execution == NULL || is_update) {
        buffer_printf(&wrapped, "{\"execution_id\":\"%s\",", event->execution_id);
        if (is_update)
            buffer_printf(&wrapped, "\"display\":%" PRIu64 ",", event->number);
        buffer_puts(&wrapped, "\"output\":");
        buffer_add(&wrapped, buffer_slice(output));
        buffer_puts(&wrapped, "}");
    }
    put_event(&stream->feed.out, id, is_update ? "update" : "output",
              wrapped.length > 0 ? &wrapped : output);
}

static void render_event(struct job *job)
{
    static const struct {
        const char *name, *field; /* The field that holds its text. */
    } kinds[EVENT_TYPE_COUNT] = {
        [EVENT_QUEUED] = { "queued", NULL },       [EVENT_STARTED] = { "start", NULL },
        [EVENT_DONE] = { "done", NULL },           [EVENT_CLEAR] = { "clear", NULL },
        [EVENT_SESSION] = { "session", "change" }, [EVENT_FILE] = { "file", "path" },
        [EVENT_ENDED] = { "ended", "reason" },     [EVENT_PROMPT] = { "prompt", NULL },
    };
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    const struct event *event = stream->event;
    OWNED_BUFFER json = { 0 };

    if (event->execution != NULL) {
        OWNED_BUFFER error = { 0 };
        render_error_output(event->execution, &error);
        if (error.length > 0)
            put_output(stream, event, 0, &error);
        render_execution(event->execution, &stream->view, &json);
    } else if (event->type == EVENT_TEXT) {
        transcript_render_text(event->which, buffer_slice(&event->text), &json);
    } else if (event->type == EVENT_DISPLAY || event->type == EVENT_UPDATE) {
        display_render(&event->display, event->execution_count, event->max_output_chars, &json);
    } else if (event->type == EVENT_CLEAR) {
        buffer_printf(&json, "{\"execution_id\":\"%s\"}", event->execution_id);
    } else if (event->type == EVENT_PROMPT) {
        buffer_printf(&json,
                      "{\"execution_id\":\"%s\",\"password\":%s,\"text\":", event->execution_id,
                      event->number != 0 ? "true" : "false");
        jtext_quote(&json, buffer_slice(&event->text));
        buffer_puts(&json, "}");
    } else {
        buffer_printf(&json, "{\"%s\":", kinds[event->type].field);
        jtext_quote(&json, buffer_slice(&event->text));
        buffer_puts(&json, "}");
    }

    if (kinds[event->type].name != NULL)
        put_event(&stream->feed.out, event->id, kinds[event->type].name, &json);
    else
        put_output(stream, event, event->id, &json);
}

static void finish_event(struct stream *stream)
{
    stream->feed.ended |= stream->execution != NULL && stream->event->type == EVENT_DONE;
    event_unref(stream->event);
    stream->event = NULL;
}

static void on_rendered(struct job *job)
{
    struct stream *stream = CONTAINER_OF(job, struct stream, job);
    finish_event(stream);
    feed_resume(&stream->feed);
}

static bool is_wanted(const struct stream *stream, const struct event *event)
{
    return stream->execution == NULL ||
           (event->type != EVENT_QUEUED && strcmp(event->execution_id, stream->execution->id) == 0);
}

/* A reference, or NULL. */
static struct event *next_event(struct stream *stream)
{
    struct event *event = stream->event;
    while (event == NULL &&
           (event = events_read(&stream->session->events, &stream->reader)) != NULL &&
           !is_wanted(stream, event)) {
        event_unref(event);
        event = NULL;
    }
    return event;
}

/* One execution's reader has no way to resume, so it skips ahead, and always gets the end. */
static void skip_ahead(struct stream *stream)
{
    struct events *events = &stream->session->events;
    events_unsubscribe(events, &stream->reader);
    events_subscribe(events, &stream->reader, events->last_id);
    buffer_puts(&stream->feed.out, GAP);
    if (stream->event == NULL && execution_finished(stream->execution))
        stream->event = event_of_state(stream->execution, 0);
}

static void refill(struct feed *feed)
{
    struct stream *stream = CONTAINER_OF(feed, struct stream, feed);
    struct error unused;
    for (size_t bytes = 0;
         !feed->ended && bytes < ON_LOOP_BYTES && (stream->event = next_event(stream)) != NULL;) {
        bytes += stream->event->bytes;
        feed->aborted =
            !stream->terms.started && !budget_hold(&feed->request->charge, bytes, &unused);
        if (feed->aborted)
            return;
        if (stream->event->bytes > ON_LOOP_BYTES) {
            feed_pause(feed);
            work_submit(LANE_JSON, &stream->job, render_event, on_rendered);
            return;
        }
        render_event(&stream->job);
        finish_event(stream);
    }
    if (stream->reader.overrun && stream->execution != NULL && !feed->ended)
        skip_ahead(stream);
    if (feed->out.length > 0)
        return;

    feed->aborted = stream->reader.overrun;
    feed->ended = stream->session->events.closed && stream->execution == NULL;
}

static void on_news(struct event_reader *reader)
{
    feed_wake(&CONTAINER_OF(reader, struct stream, reader)->feed);
}

static void on_closed(struct feed *feed)
{
    struct stream *stream = CONTAINER_OF(feed, struct stream, feed);
    events_unsubscribe(&stream->session->events, &stream->reader);
    if (stream->event != NULL)
        event_unref(stream->event);

    if (stream->terms.owns)
        session_abandon(stream->execution);
    if (stream->execution != NULL)
        execution_unref(stream->execution);
    session_unref(stream->session);
    view_drop(&stream->view);
    free(stream);
}

static struct stream *open_stream(struct request *request, struct session *session)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->feed = (struct feed){
        .refill = refill,
        .closed = on_closed,
        .heartbeat = ": heartbeat\n\n",
        .heartbeat_ms = seconds_to_ms(limits.heartbeat_s),
    };
    stream->reader.wake = on_news;
    stream->session = session_ref(session);
    stream->view = view_for(request, session);
    feed_start(&stream->feed, request, "text/event-stream");
    return stream;
}

void stream_execution(struct request *request, struct session *session, struct execution *execution,
                      struct answer_terms terms)
{
    struct stream *stream = open_stream(request, session);
    stream->execution = execution_ref(execution);
    stream->terms = terms;
    events_subscribe(&session->events, &stream->reader, session->events.last_id);

    /* It has already passed a point that every stream reports. */
    if (execution->status != STATUS_QUEUED)
        stream->event =
            event_of_state(execution, execution_finished(execution) ? 0 : session->events.last_id);
}

void stream_session(struct request *request, struct session *session)
{
    const char *resumed = request_header(request, "Last-Event-ID");
    char *end = NULL;
    uint64_t after_id = resumed != NULL ? strtoull(resumed, &end, 10) : session->events.last_id;
    if (resumed != NULL && (end == resumed || *end != '\0')) {
        reply_failure(request, ERROR_INVALID_REQUEST,
                      "Last-Event-ID must be the id of an earlier event");
        return;
    }
    struct stream *stream = open_stream(request, session);
    stream->view.with_source = true;
    stream->reader.may_return = true;
    if (events_subscribe(&session->events, &stream->reader, after_id))
        buffer_printf(&stream->feed.out, "id: %" PRIu64 "\n\n",
                      after_id); /* For resuming from here. */
    else
        buffer_puts(&stream->feed.out, GAP);
}
