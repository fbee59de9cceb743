/*
 * An E2B sandbox is a session with a lease and with notes of this door's. The door sees no other
 * session, so a program that kills every sandbox it can list ends nobody's notebook.
 */
#pragma once

#include "server/session/session.h"

enum { SANDBOX_DEFAULT_TIMEOUT_S = 300 };

/* What the client asked for that a session has no setting for. The strings are borrowed. */
struct notes {
    const char *template; /* As the client named it. NULL in a session of another door's. */
    const char *snapshot; /* NAME:TAG, if it is a snapshot and not a sandbox. */
    int64_t timeout_s;
    bool auto_resume;
};

struct notes sandbox_notes(const struct session *session);
void sandbox_annotate(struct session *session, const struct notes *notes);

/* Whether the session is open, and a sandbox. */
bool sandbox_is(const struct session *session);

/* Paused as E2B means it. One that the server paused as it stopped still counts as running. */
bool sandbox_is_paused(const struct session *sandbox);

/* Borrowed. The second is for a caller who will check the sandbox's token. */
struct session *sandbox_find(const char *tenant, const char *id, struct error *err);
struct session *sandbox_find_any(const char *id, struct error *err);

/* A timeout counts from now, and is held to the operator's ceiling. `waiter` may be NULL. */
int64_t sandbox_deadline_ms(int64_t timeout_s);
void sandbox_renew(struct session *sandbox, int64_t timeout_s, struct waiter *waiter);

/* For traffic. Fails as if a paused sandbox were gone, unless it is one that traffic resumes. */
bool sandbox_wake(struct session *sandbox, struct error *err);
