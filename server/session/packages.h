/*
 * A session's installs, which run one at a time, beside its cells. Each is a chore in an
 * installer: a session of the server's own, which sees no workspace and reaches only the index.
 */
#pragma once

#include "server/session/execution.h"

/*
 * As session_execute, for the `requirements` or the `lock_file` among a client's fields. `request`
 * has only what all kinds of execution share.
 */
struct execution *packages_install(struct session *session, const struct fields *fields,
                                   struct execution_request request);

/* For the core. These are as in commands.h, but no install ends from within them. */
void packages_start(struct session *session, struct execution *execution);
size_t packages_count(const struct session *session);
void packages_stop(struct session *session, const struct execution *execution,
                   enum stop_reason reason);
