/*
 * What happens in a session, for whoever is watching. Events are recorded only while there is a
 * reader, and for a while after the last one who may come back.
 */
#pragma once

#include "base/loop.h"
#include "server/session/execution.h"

enum event_type {
    EVENT_QUEUED, /* These three have `execution`. */
    EVENT_STARTED,
    EVENT_DONE,
    EVENT_TEXT,    /* `which`, `text` */
    EVENT_DISPLAY, /* `display`, `number` */
    EVENT_UPDATE,  /* The same, for the earlier display of that number. */
    EVENT_CLEAR,
    EVENT_PROMPT,  /* `text`, and in `number` whether the answer is to be hidden. */
    EVENT_SESSION, /* `text`: "changed", "restarted", "paused" or "resumed". */
    EVENT_FILE,    /* `text`: a path that a request has changed. */
    EVENT_ENDED,   /* `text`: the reason. */
    EVENT_TYPE_COUNT,
};

/* Does not change once it is published, so a worker may read it. */
struct event {
    struct list node;
    unsigned references;
    uint64_t id;
    enum event_type type;
    size_t bytes;
    int64_t published_us;
    char execution_id[EXECUTION_ID_DIGITS + 1]; /* Or empty. */
    uint64_t execution_count, number;
    size_t max_output_chars;
    struct execution *execution;
    enum text_stream which;
    struct buffer text;
    struct display display;
};

struct events {
    struct list log, readers;
    uint64_t last_id;
    struct charge charge;
    struct timer expiry;
    bool closed;
};

struct event_reader {
    struct list node;
    struct event *next; /* NULL when it has seen them all. */
    bool may_return;    /* To resume, so what has been read is worth keeping. */
    bool overrun;       /* It fell so far behind that its next event is gone. */
    void (*wake)(struct event_reader *reader); /* Must neither publish nor unsubscribe. */
};

void events_init(struct events *events);

/* No more will come. Readers see the rest. */
void events_close(struct events *events);

/* There must be no reader left. */
void events_drop(struct events *events);

/* In no log yet. `execution` may be NULL. */
struct event *event_new(enum event_type type, const struct execution *execution);

/* Gives it copies of the `text`, `display`, `which` and `number` of another. */
void event_copy_content(struct event *event, const struct event *from);

/* Sets `bytes`, once it is filled in. */
void event_measure(struct event *event);

/* NULL if nobody is watching. Else fill it in and publish it. `execution` may be NULL. */
struct event *events_prepare(struct events *events, enum event_type type,
                             const struct execution *execution);
void events_publish(struct events *events, struct event *event);
void events_publish_text(struct events *events, enum event_type type, const char *text);

/* A reference to one that is in no log: the start or the end that a late reader has missed. */
struct event *event_of_state(struct execution *execution, uint64_t id);

/* From after `after_id`, which is events->last_id for new ones only. False if some are gone. */
bool events_subscribe(struct events *events, struct event_reader *reader, uint64_t after_id);
void events_unsubscribe(struct events *events, struct event_reader *reader);

/* A reference, or NULL. */
struct event *events_read(struct events *events, struct event_reader *reader);
void event_unref(struct event *event);
