/* A key that is made or revoked through the API goes to the other nodes at once, ahead of the news.
 */
#pragma once

#include "server/routing/router.h"

route_handler share_answer;
