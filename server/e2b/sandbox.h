/* An E2B sandbox is a session that was made through this door, which sees no others. */
#pragma once

#include "server/session/session.h"

/* Whether the session is open, and a sandbox. */
bool sandbox_is(const struct session *session);

/* Paused as E2B means it. One that the server paused as it stopped still counts as running. */
bool sandbox_is_paused(const struct session *sandbox);

/* Borrowed. The second is for a caller who will check the sandbox's token. */
struct session *sandbox_find(const char *tenant, const char *id, struct error *err);
struct session *sandbox_find_any(const char *id, struct error *err);

/* For traffic. Fails as if a paused sandbox were gone, unless it is one that traffic resumes. */
bool sandbox_wake(struct session *sandbox, struct error *err);
