/*
 * The server's one inotify instance, since Linux allows a user fewer than there may be sessions.
 * It hands each event to those who listen to its folder, and keeps each session to its share.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/list.h"

struct listener {
    /* There are events, it has gone deaf, or its turn has come. Must call nothing here. */
    void (*heard)(struct listener *listener);

    struct buffer events; /* Whole `struct inotify_event`s, for the owner to take. */
    bool deaf;            /* It has missed one, for the reason in `error`, and hears no more. */
    struct error error;

    struct share *share;
    struct list node; /* While it waits for a turn. */
};

/* Takes the instance before the sandboxes can use them all up. A failure is met again later. */
void notify_start(void);

bool notify_join(struct listener *listener, const char *session, struct error *err);

/* Its folders must have been removed. */
void notify_leave(struct listener *listener);

/* Hands out all that has happened until now. */
void notify_poll(void);

/*
 * A session's listeners use a worker one at a time, so that it cannot occupy them all. One that is
 * refused must ask again when it is next told something.
 */
bool notify_take_turn(struct listener *listener);
void notify_end_turn(struct listener *listener);

/* These two block, and are for workers. The first gives the folder's number in events, or -1. */
int notify_add(struct listener *listener, int folder_fd, struct error *err);
void notify_remove(struct listener *listener, int number);
