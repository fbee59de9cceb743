/* Requests' ids, their lines in the log, and how many have had each status. Main thread only. */
#pragma once

#include "server/http/request.h"

#define TRACE_HEADER "X-Request-Id"

enum { HTTP_STATUS_END = 600 };

/* Index 0 is for those whose client went before there was a reply. */
extern uint64_t access_log_counts[HTTP_STATUS_END];

void access_log_turn_off(void);

/* Once the headers are in. Sets `trace_id`: the client's own, if that is harmless in a log. */
void access_log_begin(struct request *request);

void access_log_end(const struct request *request, bool completed);
