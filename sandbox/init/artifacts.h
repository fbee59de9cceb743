/* The files that changed while one execution ran. Executions may overlap. */
#pragma once

#include "sandbox/link.h"

struct artifacts {
    struct list node;
    struct artifact *items;
    size_t count;
    bool incomplete;
};

void artifacts_begin(struct artifacts *artifacts);

/* Sends the list and frees it. False if it was incomplete. */
bool artifacts_end(struct artifacts *artifacts, struct link *link, uint32_t stream);
