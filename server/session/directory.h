/* The sessions that have a tenant: in the order of sessions_all, by id, and by name. */
#pragma once

#include "server/session/session.h"

/* Makes it the tenant's, and the last in order. Its name comes later, when that is known. */
void directory_add(struct session *session, const char *tenant, int64_t created_ms);
void directory_take_name(struct session *session);

/* Puts a loaded one in its place: the store orders them only by the millisecond. */
void directory_sort_in(struct session *session);

/* Borrowed, or NULL. Whoever's it is, and even if it has ended. */
struct session *directory_look_up(const char *id);

/* One that has ended is found only by its id, and once nothing refers to it, not at all. */
void directory_unlist(struct session *session);
void directory_forget(struct session *session);
