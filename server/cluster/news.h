/* Every second each node asks each other one for its news: its keys and its names. */
#pragma once

#include "server/routing/router.h"

void news_start(void);

route_handler news_answer;
