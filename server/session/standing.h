/* A session as the store has it: its settings, and how it stands. */
#pragma once

#include "server/session/session.h"
#include "server/store/records.h"

/* As it is now, open or ended. `durable` is as for records_write. `waiter` may be NULL. */
void standing_store(struct session *session, bool durable, struct waiter *waiter);

/* All or none, and durably. The caller keeps them until `waiter` has been told. */
void standing_store_all(struct session *const *sessions, size_t count, struct waiter *waiter);

/* Into a new session, which then counts as paused, whatever it was. */
bool standing_load(struct session *session, const struct record *record, struct error *err);
