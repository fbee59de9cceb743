/* The notebook: its pages and its sign-in. Everything else that it does is the native API's. */
#pragma once

#include "server/routing/router.h"

extern const struct door web_door;
