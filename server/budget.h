/*
 * The server's memory for what clients and cells make it hold. Each request and output has its own
 * limit; this bounds their sum. Main thread only.
 */
#pragma once

#include "base/error.h"

/*
 * Changes what one holder is charged from *held to `bytes`. A small holder is never refused, so
 * that ordinary requests go on while large ones have used the budget up.
 */
bool budget_hold(size_t *held, size_t bytes, struct error *err);

/* For memory that is already in use, or is given back. */
void budget_set(size_t *held, size_t bytes);
