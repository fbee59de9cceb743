/* Serving the notebook's files, each under the policy that says what a browser lets it do. */
#pragma once

#include "server/routing/router.h"

route_handler pages_notebook, pages_frame, pages_asset;
