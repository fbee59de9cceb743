/* How an execution reads to a model. Each is a `compose` for call_finish. */
#pragma once

#include "server/mcp/call.h"

void outcome_of_run(struct call *call);
void outcome_of_search(struct call *call);
