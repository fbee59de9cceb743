/*
 * Reaching a destination. Its name is resolved once, on a worker, and only the addresses that were
 * then vetted are tried. With an upstream proxy, that resolves the name.
 */
#pragma once

#include "server/egress/policy.h"
#include "server/egress/share.h"

struct dial;

/* A sandbox's lookups go a few at a time, so that slow names leave workers for other sessions. */
struct dial_queue;

struct dial_queue *dial_queue_new(void);

/* Every dial in it must have ended or been cancelled. */
void dial_queue_free(struct dial_queue *queue);

/* Gives the callee a connected socket, or -1 and ERROR_FORBIDDEN or ERROR_UNAVAILABLE. */
typedef void dial_handler(void *owner, int fd, const struct error *err);

/*
 * `done` is called once, and later. With `tunnels`, an upstream proxy is asked to CONNECT, and
 * without it the socket leads to the proxy itself.
 */
struct dial *dial_start(struct dial_queue *queue, struct share *share,
                        const struct destination *destination, bool tunnels, dial_handler *done,
                        void *owner);
void dial_cancel(struct dial *dial);
