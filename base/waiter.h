/* Somebody who is to be told, once, how something ended. Lives inside its owner. */
#pragma once

#include "base/error.h"
#include "base/list.h"

struct waiter {
    struct list node;
    void (*done)(struct waiter *waiter, const struct error *err); /* `err` is NULL on success. */
};

/* Tells those that are waiting now. One that joins meanwhile waits for the next time. */
void waiters_finish(struct list *waiters, const struct error *err);
