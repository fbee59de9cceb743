/*
 * Following one execution, and missing nothing.
 *
 * A session's readers (events.h) never hold it up, and so may lose output. A follower of an
 * execution that has MANNER_WHOLE gets all of it, and the execution waits while the follower is
 * behind. It gets these events, from when it starts to follow:
 *
 *     EVENT_STARTED   with no `execution`. A command's comes once it has its `pid`
 *     EVENT_TEXT      a cell's is valid UTF-8; a command's is the bytes as they were written
 *     EVENT_DISPLAY, EVENT_UPDATE   `display` has its `kind` and `id`. The kind is DISPLAY_UPDATE
 *                     in an EVENT_DISPLAY that updates what an earlier cell showed
 *     EVENT_CLEAR     in `number`, whether it is to wait for the next output
 *     EVENT_PROMPT    `text`, and in `number` whether to hide the answer
 *     EVENT_DONE      always, and last. Its `execution` is the finished one
 */
#pragma once

#include "server/session/events.h"

struct follower {
    /* There is something to read. Must not call into the core: it is in the middle of a step. */
    void (*wake)(struct follower *follower);

    struct execution *execution; /* A reference. */
    bool overrun; /* A sandbox would not wait, so output is missing. EVENT_DONE still comes. */

    struct list node, events;
    struct charge charge;
};

/* Set `wake` first. To miss nothing, start straight after session_execute. If the execution has
 * started, is prompting or has ended, there are events to read at once, without a `wake`. */
void follower_start(struct follower *follower, struct execution *execution);

/* The caller's, for event_unref. NULL if there is none yet. Safe to render on a worker. */
struct event *follower_read(struct follower *follower);

/* Does not stop the execution: see session_abandon. */
void follower_stop(struct follower *follower);

/* For the core. Each gets an event of that type, with a copy of its content. */
void followers_tell(struct execution *execution, const struct event *event);
