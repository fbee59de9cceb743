/* Jupyter's kernel API. A kernel is a session, with hyphens in its id. */
#pragma once

#include "server/routing/router.h"

extern const struct door jupyter_door;
