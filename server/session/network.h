/* What a session may reach, and what it has used. */
#pragma once

#include "server/egress/egress.h"

/* For the `egress` of a guest. */
extern const struct egress_owner network_owner;
