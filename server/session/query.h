/* A client's question to a kernel, which answers it between cells. See chores.py for the tasks. */
#pragma once

#include "server/session/kernel.h"

struct query_to_kernel {
    /* Called once, and never from within query_ask. `json` is borrowed, checked, and empty with
     * `err`. That is ERROR_SESSION_BUSY if a cell has kept it waiting for `patience_ms`. */
    void (*done)(struct query_to_kernel *query, struct slice json, const struct error *err);
    int64_t patience_ms; /* 0 to wait for as long as it takes. */

    struct execution *execution;
    struct timer patience;
};

/* Takes `question`. False if it is refused, and `done` is then not called. */
bool query_ask(struct query_to_kernel *query, struct kernel *kernel, json_t *question,
               struct error *err);

/* Nobody wants the answer any more. `done` is still called, perhaps at once. */
void query_cancel(struct query_to_kernel *query);
