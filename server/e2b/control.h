/* E2B's control API, which takes our keys. */
#pragma once

#include "server/e2b/access.h"

extern const struct door e2b_control_door, e2b_health_door;
