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

/* What happens when the time is up. Stored, so it only grows at its end. */
enum expiry { EXPIRY_ENDS, EXPIRY_PAUSES, EXPIRY_PAUSES_FILES_ONLY };

struct lease {
    int64_t until_ms; /* By the calendar. 0 if there is none. A pause that is asked for ends it. */
    enum expiry expiry;
    int64_t retention_s; /* Or 0 for the server's, which it cannot exceed. */
    json_t *notes;       /* An object, with a key for each protocol that has any. Never NULL. */
    struct timer timer;
};

/* These work from session_create or fork_begin on. `waiter` may be NULL, and hears of the store. */
void lease_set(struct session *session, int64_t until_ms, enum expiry expiry,
               struct waiter *waiter);
void lease_retain(struct session *session, int64_t retention_s, struct waiter *waiter);

/* Takes `notes`, which replace that protocol's. */
void lease_annotate(struct session *session, const char *protocol, json_t *notes,
                    struct waiter *waiter);

/* Borrowed, or NULL. */
json_t *lease_notes(const struct session *session, const char *protocol);

/* How long it may be paused and unused. */
int64_t lease_retention_ms(const struct session *session);

/* For the core: once the session is open. */
void lease_start(struct session *session);
void lease_end(struct lease *lease);
