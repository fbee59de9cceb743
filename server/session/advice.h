/* What to tell the reader of an execution that has ended, at a door with no field for it. */
#pragma once

#include "server/session/execution.h"

/* Sentences that say who can allow each host that it was refused, and how. Safe on a worker. */
void advice_put_network(const struct execution *execution, struct buffer *out);

/* What became of the variables before this cell, unless its error or its stderr says. Or NULL. */
const char *advice_on_variables(const struct execution *cell);
