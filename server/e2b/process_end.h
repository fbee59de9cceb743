/* How a command has ended, in E2B's words. */
#pragma once

#include "server/session/execution.h"

/* The message that carries its `end` event. */
json_t *process_end_event(const struct execution *execution);

/* False if its clients get an error in place of that: it never ran, or its sandbox has gone. */
bool process_end_check(const struct execution *execution, struct error *err);
