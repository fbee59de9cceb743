/*
 * The state folder, which becomes the working directory: its user may have no way to it by path.
 *
 *     warmcell.db         the store; its user_version is the version of this whole layout
 *     history.db          sessions' executions
 *     audit.db            the audit trail
 *     admin-key           unless WARMCELL_TOKEN is set
 *     url                 where the server is listening, for clients on this machine
 *     sign-in             the code of the latest link to the notebook, until it is used
 *     draining            empty; while it exists, no new session is made
 *     sessions/ID/home    a session's workspace
 *     sessions/ID/tmp     its /tmp
 *     sessions/ID/saves   its saved variables, under the number that the store has for them
 *     sessions/ID/packages  what has been installed into it
 *     sessions/ID/document
 *     caches/             each tenant's downloaded packages
 *     incoming/           uploads that are not whole yet
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define STATE_DATABASE "warmcell.db"
#define STATE_HISTORY "history.db"
#define STATE_AUDIT "audit.db"
#define STATE_ADMIN_KEY "admin-key"
#define STATE_URL "url"
#define STATE_SIGN_IN "sign-in"
#define STATE_DRAINING "draining"
#define STATE_SESSIONS "sessions"
#define STATE_INCOMING "incoming"
#define STATE_CACHES "caches"

struct state {
    char *path; /* Absolute. For messages only. */
    int fd;
    uid_t uid; /* Its owner, whom the caller is or must become. Never root. */
    gid_t gid;
    char instance[40]; /* Names this folder on this machine. */
};

/* Creates it if need be. `path` and `user` may be NULL, for the defaults. */
bool state_enter(struct state *state, const char *path, const char *user, struct error *err);

/* The same for a folder that a server has used, and then gives up root to become its owner. */
bool state_visit(struct state *state, const char *path, const char *user, struct error *err);

/* Against a second server. The lock lasts while any copy of `fd` is open. */
bool state_lock(const struct state *state, struct error *err);
