/*
 * Requests that wait for the core. Each of these gives a waiter to hand to it, which keeps the
 * session's structure meanwhile, and replies with the error if there is one.
 */
#pragma once

#include "server/routing/router.h"

struct waiter *later_handle(struct request *request, struct session *session, route_handler *then);

/* Takes the body, which is NULL for a 204. `session` may be NULL. */
struct waiter *later_reply(struct request *request, struct session *session, json_t *body);
