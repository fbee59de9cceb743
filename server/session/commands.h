/* A session's commands. They run at once, beside its cells and each other. */
#pragma once

#include "server/session/verdict.h"

struct session;

/* Takes the execution, which never ends from within this. */
void commands_start(struct session *session, struct execution *execution);

size_t commands_count(const struct session *session);

/* One, or all if `execution` is NULL. One that has not started ends at once. Installs too. */
void commands_stop(struct session *session, const struct execution *execution,
                   enum stop_reason reason);

/* Ends those that were running. Call while session->guest still exists. */
void commands_lose(struct session *session, const char *fate);

/* Of the command on that stream, or NULL. */
struct execution *commands_find(const struct session *session, uint32_t stream);

/* Its END has been taken. */
void commands_ended(struct session *session, const struct execution *execution);
