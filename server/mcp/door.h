#pragma once

#include "server/routing/router.h"

extern const struct door mcp_door;
