/* When a kernel has a twin to roll back to, and who pays for its memory. */
#pragma once

#include "server/session/execution.h"
#include "server/session/settings.h"

/* The most that a twin may add to a session's memory, which admission counts. */
int64_t twin_most_mb(const struct settings *settings);

/* After an execution that left the kernel alive, and that may be given a notice. */
void twin_renew(struct kernel *kernel, struct execution *execution);

/* What that owes is done once the reply is on its way, and at the latest before the next one. */
void twin_settle_soon(struct kernel *kernel);
void twin_settle(struct kernel *kernel);
void twin_forget(struct kernel *kernel);

/* Before a save, which runs the variables' own code: whatever the settings say. */
void twin_insist(struct kernel *kernel);
