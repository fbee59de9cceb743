/* The reply to /execute, which is streamed no faster than its client reads. */
#pragma once

#include "server/http/request.h"
#include "server/session/execution.h"

/* Call straight after session_execute. If the client goes, the cell is interrupted. */
void interpreter_stream(struct request *request, struct execution *execution);
