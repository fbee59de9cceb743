/*
 * One call to a service. It stands between a tunnel and the socket that the tunnel has dialled,
 * and speaks plain HTTP to the one and TLS, with the secret, to the other.
 */
#pragma once

#include "server/egress/egress.h"
#include "server/egress/proxy_head.h"

struct service_call;

/* For a HEAD_LOCAL. NULL if that names no service. */
struct service_call *service_call_new(struct egress *egress, const struct proxy_head *head);

bool service_call_check_grant(struct service_call *call, struct error *err);

/* Once it is known to be granted. Fails unless the service allows it, and says where to dial. */
bool service_call_admit(struct service_call *call, const struct proxy_head *head,
                        struct destination *destination, struct error *err);

/* Swaps *fd for a socket that takes the request's body and gives the answer. Else closes it. */
bool service_call_start(struct service_call *call, int *fd, struct error *err);

/* Tells the egress's owner how it went, unless that has been told. */
void service_call_note(struct service_call *call, const struct error *err);

/* Cuts it. Tolerates NULL. */
void service_call_free(struct service_call *call);
