/* Records that wait to be written, with repeats folded and floods bounded. For audit.c. */
#pragma once

#include "server/audit/audit.h"

struct batch {
    struct list records;
    void *sources;     /* A tree. */
    size_t code_bytes; /* That wait to be hashed. */
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
void batch_add(struct batch *batch, const struct deed *deed);

/* Appends them to the ledger. Blocks, and may be repeated if that was rolled back. */
bool batch_write(struct batch *batch, struct error *err);
