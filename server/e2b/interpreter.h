/* The routes of E2B's code interpreter: cells, and the contexts that run them. */
#pragma once

#include "server/routing/router.h"

extern const struct door e2b_interpreter_door;
