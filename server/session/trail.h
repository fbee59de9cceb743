/* What the audit trail says of sessions. `by` is as in audit.h. */
#pragma once

#include "server/audit/audit.h"

struct destination;
struct execution;
struct session;

/* Takes `detail`, which may be NULL. */
void trail_note(const struct session *session, const char *by, const char *action, json_t *detail);

/* The sandbox, or its processes, because of what they did. */
void trail_stopped(const struct session *session, const char *outcome, const char *reason);

void trail_created(const struct session *session, const char *by);

/* `fields` is the patch, which is now in force. */
void trail_changed(const struct session *session, const char *by, json_t *fields);

void trail_started(const struct execution *execution);
void trail_ended(const struct execution *execution);

/* `size` is -1 if it is not known. */
void trail_file(const struct session *session, const char *by, const char *action, const char *path,
                int64_t size);

/* `err` is NULL if it was made. */
void trail_connection(const struct session *session, const struct destination *destination,
                      const struct error *err);
