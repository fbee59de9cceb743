/*
 * What a protocol keeps with a session, beside its settings: a time at which it ends or pauses
 * however busy or idle it is, and notes of the protocol's own. Both are stored, and no fork
 * inherits them.
 */
#pragma once

#include "base/loop.h"
#include "base/waiter.h"
#include "server/json/fields.h"

struct session;

struct lease {
    int64_t until_ms; /* By the calendar. 0 if there is none. A pause that is asked for ends it. */
    bool pauses;      /* As if it were asked for, after interrupting the cells. Else it ends. */
    json_t *notes;    /* An object, with a key for each protocol that has any. Never NULL. */
    struct timer timer;
};

/* These work from session_create or fork_begin on. `waiter` may be NULL, and hears of the store. */
void lease_set(struct session *session, int64_t until_ms, bool pauses, struct waiter *waiter);

/* Takes `notes`, which replace that protocol's. */
void lease_annotate(struct session *session, const char *protocol, json_t *notes,
                    struct waiter *waiter);

/* Borrowed, or NULL. */
json_t *lease_notes(const struct session *session, const char *protocol);

/* For the core: once the session is open. */
void lease_start(struct session *session);
void lease_end(struct lease *lease);
