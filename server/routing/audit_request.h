/* What the audit trail says of an HTTP request. */
#pragma once

#include "server/audit/audit.h"
#include "server/http/request.h"

/* For a deed's `by`. Borrowed from the request. */
const char *request_actor(const struct request *request);

void request_audit_refusal(const struct request *request, const struct error *err);
