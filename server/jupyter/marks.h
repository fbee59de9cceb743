/* What this door remembers of a session, with or without a connection. It is kept in the lease. */
#pragma once

#include "server/session/session.h"

#define MARK_OWN "jupyter"                 /* It was made here. */
#define MARK_RESTARTED "jupyter.restarted" /* From here, and no cell of ours has run since. */

static inline bool mark_is_set(const struct session *session, const char *mark)
{
    return json_is_true(lease_notes(session, mark));
}

static inline void mark_set(struct session *session, const char *mark, bool value)
{
    if (mark_is_set(session, mark) != value)
        lease_annotate(session, mark, json_boolean(value), NULL);
}
