/* A command's events, as the reply to Start or Connect. */
#pragma once

#include "server/e2b/process_table.h"
#include "server/http/request.h"

/* From now on. The command outlives a client that goes. */
void process_stream(struct request *request, const struct process *process);
