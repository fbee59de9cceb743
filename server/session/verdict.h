/* How an execution ended, said so that a model can act on it. */
#pragma once

#include "server/session/execution.h"
#include "server/session/settings.h"

/* What the server knows, beyond what the execution holds. */
struct circumstances {
    const struct settings *settings;
    const char *sandbox_fate; /* Why the whole sandbox was lost or never started, or NULL. */
    bool overdue;             /* Init let the last deadline pass. */
    struct sandbox_refusals refusals; /* While it ran. */
    const char *disk_problem;         /* With STOP_DISK. */
};

/* Sets `status` and `error`. `fate` and `lost` must be set already. */
void verdict_give(struct execution *execution, const struct circumstances *circumstances);

const char *verdict_status_name(enum execution_status status);
const char *verdict_fate_name(enum fate fate);
