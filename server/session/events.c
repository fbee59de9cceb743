#include "server/session/events.h"

#include "base/clock.h"
#include "server/limits.h"
#include "server/session/codec.h"

enum { RESUME_WINDOW_MS = 300000 };

void events_init(struct events *events)
{
    /* From the clock, so that an id from before a restart is never taken for one of ours. */
    *events = (struct events){ .last_id = (uint64_t)clock_wall_ms() * 1000 };
    list_init(&events->log);
    list_init(&events->readers);
}

void event_unref(struct event *event)
{
    if (--event->references > 0)
        return;
    if (event->execution != NULL)
        execution_unref(event->execution);
    buffer_drop(&event->text);
    display_drop(&event->display);
    free(event);
}

static void evict(struct events *events, struct event *event)
{
    list_for_each (reader, &events->readers, struct event_reader, node) {
        if (reader->next == event) {
            reader->next = NULL;
            reader->overrun = true;
        }
    }
    list_remove(&event->node);
    budget_set(&events->charge, events->charge.bytes - event->bytes);
    event_unref(event);
}

void events_drop(struct events *events)
{
    timer_stop(&events->expiry);
    list_for_each (event, &events->log, struct event, node)
        evict(events, event);
}

static void on_expiry(struct timer *timer)
{
    events_drop(CONTAINER_OF(timer, struct events, expiry));
}

static void wake_readers(struct events *events)
{
    list_for_each (reader, &events->readers, struct event_reader, node)
        reader->wake(reader);
}

void events_close(struct events *events)
{
    events->closed = true;
    wake_readers(events);
}

struct event *events_prepare(struct events *events, enum event_type type,
                             const struct execution *execution)
{
    events->last_id++; /* Even unrecorded, so that a reader who comes back can tell. */
    if (list_empty(&events->readers) && !timer_running(&events->expiry))
        return NULL;
    struct event *event = xcalloc(1, sizeof *event);
    *event = (struct event){ .references = 1, .id = events->last_id, .type = type };
    if (execution != NULL) {
        memcpy(event->execution_id, execution->id, sizeof event->execution_id);
        event->execution_count = execution->count;
        event->max_output_chars = execution->request.max_output_chars;
    }
    return event;
}

struct event *event_of_state(struct execution *execution, uint64_t id)
{
    struct event *event = xcalloc(1, sizeof *event);
    *event = (struct event){
        .references = 1,
        .id = id,
        .type = execution_finished(execution) ? EVENT_DONE : EVENT_STARTED,
        .bytes = execution_bytes(execution),
        .execution = codec_snapshot(execution),
    };
    memcpy(event->execution_id, execution->id, sizeof event->execution_id);
    return event;
}

static bool is_unread(const struct events *events, const struct event *event)
{
    list_for_each (reader, &events->readers, struct event_reader, node)
        if (reader->next == event)
            return true;
    return false;
}

/* One output can be larger than the whole allowance, so the two at the ends do not count. */
static void trim(struct events *events, const struct event *newest)
{
    list_for_each (oldest, &events->log, struct event, node) {
        size_t spared = is_unread(events, oldest) ? oldest->bytes + newest->bytes : 0;
        if (events->charge.bytes <= (size_t)limits.max_event_bytes + spared)
            return;
        evict(events, oldest);
    }
}

void events_publish(struct events *events, struct event *event)
{
    event->bytes = sizeof *event + event->text.length + display_bytes(&event->display);
    if (event->execution != NULL)
        event->bytes += execution_bytes(event->execution) + event->execution->source.length;
    list_append(&events->log, &event->node);
    budget_set(&events->charge, events->charge.bytes + event->bytes);
    list_for_each (reader, &events->readers, struct event_reader, node)
        if (reader->next == NULL && !reader->overrun)
            reader->next = event;
    trim(events, event);
    wake_readers(events);
}

void events_publish_text(struct events *events, enum event_type type, const char *text)
{
    struct event *event = events_prepare(events, type, NULL);
    if (event != NULL) {
        buffer_puts(&event->text, text);
        events_publish(events, event);
    }
}

bool events_subscribe(struct events *events, struct event_reader *reader, uint64_t after_id)
{
    reader->next = NULL;
    reader->overrun = false;
    list_for_each (event, &events->log, struct event, node)
        if (reader->next == NULL && event->id > after_id)
            reader->next = event;
    list_append(&events->readers, &reader->node);
    timer_stop(&events->expiry);
    return after_id == (reader->next != NULL ? reader->next->id - 1 : events->last_id);
}

void events_unsubscribe(struct events *events, struct event_reader *reader)
{
    list_remove(&reader->node);
    if (list_empty(&events->readers))
        timer_start(&events->expiry, RESUME_WINDOW_MS, on_expiry);
}

struct event *events_read(struct events *events, struct event_reader *reader)
{
    struct event *event = reader->next;
    if (event != NULL) {
        reader->next = list_after(&events->log, event, struct event, node);
        event->references++;
    }
    return event;
}
