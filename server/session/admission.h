/* Whether there is room: on the server, and within a tenant's quota. */
#pragma once

#include "server/session/session.h"

/* Whether a create with the default settings would be served now, if its tenant had room. */
bool admission_check_server(struct error *err);

/* For `count` sessions with those settings. */
bool admission_check_create(const char *tenant, const struct settings *settings, int64_t count,
                            bool one_shot, struct error *err);
bool admission_check_paused_create(const char *tenant, int64_t count, struct error *err);
bool admission_check_change(const struct session *session, const struct settings *settings,
                            struct error *err);
bool admission_check_pause(struct error *err);

/* The first succeeds for one that is live, and is a part of the second. */
bool admission_check_resume(const struct session *session, struct error *err);
bool admission_check_execution(const struct kernel *kernel, enum execution_kind kind,
                               struct error *err);
