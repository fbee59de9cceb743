/* Idempotency-Key: a POST that is sent again gets the first one's answer, and does nothing. */
#pragma once

#include "server/routing/router.h"
#include "server/store/receipts.h"

/* How a repeat is answered. Stored, so it only grows at its end. */
enum repeat {
    REPEAT_HANDLER, /* Doing it again changes nothing. */
    REPEAT_CREATED,
    REPEAT_SESSION,
    REPEAT_EXECUTION,
    REPEAT_SECRET, /* The answer held a secret, which is not kept. */
    REPEAT_FORK,
    REPEAT_PAUSE,
    REPEAT_KERNEL, /* Its id stands in place of an execution's. */
    REPEAT_EMPTY,
};

bool idempotency_given(const struct request *request);

/* Calls the handler, unless this request is a repeat. */
void idempotency_guard(struct request *request, struct session *session, route_handler *handle);

/* For a handler, as soon as it has acted. Ids may be NULL. Does nothing without a key. */
void idempotency_record(const struct request *request, enum repeat kind, const char *session,
                        const char *execution);

/* It failed after all, so a repeat should try again. */
void idempotency_forget(const struct request *request);
