/* The Model Context Protocol over HTTP, in both of its generations. */
#pragma once

#include "server/routing/router.h"

route_handler mcp_post, mcp_delete;

/* The door's `divert`. */
bool mcp_divert(struct request *request);
