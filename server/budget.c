#include "server/budget.h"

#include "server/limits.h"

#define SMALL_BYTES (64 * KIB)

static size_t total;

void budget_set(size_t *held, size_t bytes)
{
    total = total - *held + bytes;
    *held = bytes;
}

bool budget_hold(size_t *held, size_t bytes, struct error *err)
{
    if (bytes > SMALL_BYTES && bytes > *held &&
        total - *held + bytes > (size_t)limits.max_buffered_bytes)
        return fail(err, ERROR_SERVER_FULL,
                    "the server is holding too many large requests and replies "
                    "(max_buffered_bytes); try again shortly");
    budget_set(held, bytes);
    return true;
}
