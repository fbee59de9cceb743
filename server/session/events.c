#include "server/session/events.h"

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/codec.h"

enum { RESUME_WINDOW_MS = 300000, BURST_US = 2000000 };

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

/* Whether anyone may yet ask for what has been read. */
static bool is_resumable(const struct events *events)
{
    list_for_each (reader, &events->readers, struct event_reader, node)
        if (reader->may_return)
            return true;
    return timer_running(&events->expiry);
}

static bool is_worth_keeping(const struct events *events, const struct event *oldest)
{
    size_t allowance = (size_t)limits.max_event_bytes;
    bool unread = false;
    list_for_each (reader, &events->readers, struct event_reader, node)
        unread |= reader->next == oldest;
    if (!unread)
        return events->charge.bytes <= allowance && is_resumable(events) && !budget_is_tight();

    /* A cell's outputs can come all at once, and be far more than the allowance. */
    struct error unused;
    if (clock_now_us() - oldest->published_us < BURST_US &&
        budget_check(events->charge.account, &unused))
        allowance += 2 * (size_t)limits.max_cell_display_bytes;
    return events->charge.bytes - oldest->bytes <= allowance;
}

static void trim(struct events *events)
{
    list_for_each (oldest, &events->log, struct event, node) {
        if (is_worth_keeping(events, oldest))
            return;
        evict(events, oldest);
    }
}

static void on_expiry(struct timer *timer)
{
    trim(CONTAINER_OF(timer, struct events, expiry));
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

struct event *event_new(enum event_type type, const struct execution *execution)
{
    struct event *event = xcalloc(1, sizeof *event);
    *event = (struct event){ .references = 1, .type = type };
    if (execution != NULL) {
        memcpy(event->execution_id, execution->id, sizeof event->execution_id);
        event->execution_count = execution->count;
        event->max_output_chars = execution->request.max_output_chars;
    }
    return event;
}

void event_copy_content(struct event *event, const struct event *from)
{
    event->which = from->which;
    event->number = from->number;
    buffer_add(&event->text, buffer_slice(&from->text));
    display_copy(&event->display, &from->display);
}

void event_measure(struct event *event)
{
    event->bytes = sizeof *event + event->text.length + display_bytes(&event->display);
    if (event->execution != NULL)
        event->bytes += execution_bytes_with_source(event->execution);
}

struct event *events_prepare(struct events *events, enum event_type type,
                             const struct execution *execution)
{
    events->last_id++; /* Even unrecorded, so that a reader who comes back can tell. */
    if (list_empty(&events->readers) && !timer_running(&events->expiry))
        return NULL;
    struct event *event = event_new(type, execution);
    event->id = events->last_id;
    return event;
}

struct event *event_of_state(struct execution *execution, uint64_t id)
{
    struct event *event =
        event_new(execution_finished(execution) ? EVENT_DONE : EVENT_STARTED, execution);
    event->id = id;
    event->bytes = execution_bytes(execution);
    event->execution = codec_snapshot(execution);
    return event;
}

void events_publish(struct events *events, struct event *event)
{
    event_measure(event);
    event->published_us = clock_now_us();
    list_append(&events->log, &event->node);
    budget_set(&events->charge, events->charge.bytes + event->bytes);
    list_for_each (reader, &events->readers, struct event_reader, node)
        if (reader->next == NULL && !reader->overrun)
            reader->next = event;
    trim(events);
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
    return after_id == (reader->next != NULL ? reader->next->id - 1 : events->last_id);
}

void events_unsubscribe(struct events *events, struct event_reader *reader)
{
    list_remove(&reader->node);
    if (reader->may_return)
        timer_start(&events->expiry, RESUME_WINDOW_MS, on_expiry);
    trim(events);
}

struct event *events_read(struct events *events, struct event_reader *reader)
{
    struct event *event = reader->next;
    if (event != NULL) {
        reader->next = list_after(&events->log, event, struct event, node);
        event->references++;
        trim(events);
    }
    return event;
}
