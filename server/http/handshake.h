/* The HTTP request and reply that open a WebSocket. */
#pragma once

#include "server/http/request.h"

/* Whether the request asks for a WebSocket, in the right way. */
bool handshake_check(const struct request *request, struct error *err);

void handshake_reply(struct request *request, upgrade_handler *upgraded);
