/* The commands that clients have started in each sandbox, which they know by pid or by tag. */
#pragma once

#include "server/session/session.h"

struct process {
    struct execution *execution; /* NULL once it has ended. */
    bool killed;                 /* It is as good as ended. */
    char *tag;                   /* Or NULL. */

    /* Once it has ended, and for a while, a late client can still hear how. */
    int pid;
    json_t *ending;

    struct list node;
    struct process_table *table;
    struct buffer config; /* As JSON. */
    struct charge charge;
    struct timer expiry;
};

/* Executes `order`, whose `done` and `context` it sets. `config` is borrowed. NULL if refused. */
struct process *process_table_start(struct session *sandbox, struct execution_request *order,
                                    const json_t *config, struct error *err);

/* The one that a message's `process` selects, borrowed for this turn of the loop. Or NULL. */
struct process *process_table_find(const struct session *sandbox, json_t *message,
                                   struct error *err);
struct process *process_table_find_running(const struct session *sandbox, json_t *message,
                                           struct error *err);

/* Appends the answer to List. False if the server cannot hold that much. */
bool process_table_list(const struct session *sandbox, struct charge *charge, struct buffer *out,
                        struct error *err);
