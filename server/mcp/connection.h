/* Connections, which a client of the older generation knows by their Mcp-Session-Id. */
#pragma once

#include "server/http/request.h"

enum { CONNECTION_DIGITS = 32 };

/* Any id of the right form is open, until that request's owner closes it. */
bool connection_is_open(const struct request *request, const char *connection);
void connection_close(const struct request *request, const char *connection);
