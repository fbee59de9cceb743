/* The URLs that an SDK signs with a sandbox's token, for a client that has none. */
#pragma once

#include "server/routing/router.h"

/* A door's `admit`, for a request with a `signature` parameter. */
bool signature_admit(struct request *request, struct error *err);
