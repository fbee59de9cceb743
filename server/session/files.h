/* What a session must hear when a request, and not its sandbox, has changed its files. */
#pragma once

#include "server/session/session.h"

/* `path` is a normal one. */
void files_announce(struct session *session, const char *path);

/* The same, and tells the audit trail. */
void files_note_removal(struct session *session, const char *by, const char *path);

/* For new folders, which have no size to reserve. The first goes by the last count. */
bool files_have_room(const struct session *session);
void files_count_folders(struct session *session, int64_t made);

/* After deleting some. Waits for a count if the next cell could not run without one. */
void files_settle(struct session *session, struct waiter *waiter);
