#include "base/waiter.h"

void waiters_finish(struct list *waiters, const struct error *err)
{
    struct list due;
    list_init(&due);
    list_move_all(&due, waiters);
    for (struct waiter *waiter; (waiter = list_first(&due, struct waiter, node)) != NULL;) {
        list_remove(&waiter->node);
        waiter->done(waiter, err);
    }
}
