/* What to tell the reader of an execution that was refused a host, at a door with no field for it.
 */
#pragma once

#include "server/session/execution.h"

/* Sentences that say who can allow each host, and how. Safe on a worker, once it has ended. */
void advice_put_network(const struct execution *execution, struct buffer *out);
