/* Whether there is room: on the server, and within a tenant's quota. */
#pragma once

#include "server/session/session.h"

bool admission_check_create(const char *tenant, const struct settings *settings, bool one_shot,
                            struct error *err);
bool admission_check_change(const struct session *session, const struct settings *settings,
                            struct error *err);
bool admission_check_execution(const struct session *session, enum execution_kind kind,
                               struct error *err);
