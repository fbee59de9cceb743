/*
 * Copies of the databases, for a process that is no server. They are never migrated here, and a
 * server may go on writing to them. Blocking.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* In the working directory. */
bool snapshot_open(struct error *err);
void snapshot_close(void);

/* Remembers a session's record as it is now, or that it has none. */
bool snapshot_note_session(const char *id, struct error *err);

/* Whether its state is still as it was noted. False if that cannot be told. */
bool snapshot_note_holds(const char *id);

/*
 * Copies one database, as it is at one moment, into an empty file. Of the sessions that exist at
 * that moment, the main one's copy has only those that were noted, and as they were then.
 */
bool snapshot_take(const char *database, const char *to, struct error *err);

/* Of the sessions in that copy. */
void snapshot_count(int64_t *sessions, int64_t *live);
