/* Jupyter's kernel API. A kernel is a session, with hyphens in its id. */
#pragma once

#include "server/router.h"

extern const struct door jupyter_door;
