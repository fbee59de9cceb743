#include "server/limits/budget.h"

#include "base/table.h"
#include "server/limits/limits.h"

#define SMALL_BYTES (64 * KIB)

struct account {
    size_t bytes;
};

static struct table accounts; /* By tenant. */
static size_t total;

struct account *budget_account(const char *tenant)
{
    return table_get(&accounts, tenant, sizeof(struct account));
}

const char *budget_tenant(const struct account *account)
{
    return account != NULL ? table_name_of(account) : "";
}

void budget_set(struct charge *charge, size_t bytes)
{
    if (bytes == charge->bytes)
        return; /* Which makes it safe on a worker, for what was never charged. */
    total += bytes - charge->bytes;
    if (charge->account != NULL)
        charge->account->bytes += bytes - charge->bytes;
    charge->bytes = bytes;
}

static bool has_room(const struct account *account, size_t more, struct error *err)
{
    size_t budget = (size_t)limits.max_buffered_bytes;
    bool modest = account != NULL && account->bytes + more <= budget / 8;
    return total + more <= (modest ? 2 * budget : budget) ||
           fail(err, ERROR_SERVER_FULL,
                "the server is holding too many large requests and unread replies "
                "(max_buffered_bytes); try again shortly");
}

bool budget_hold(struct charge *charge, size_t bytes, struct error *err)
{
    if (bytes > SMALL_BYTES && bytes > charge->bytes &&
        !has_room(charge->account, bytes - charge->bytes, err))
        return false;
    budget_set(charge, bytes);
    return true;
}

bool budget_check(const struct account *account, struct error *err)
{
    return (account != NULL && account->bytes <= SMALL_BYTES) || has_room(account, 0, err);
}

size_t budget_total(void)
{
    return total;
}

bool budget_is_tight(void)
{
    return total > (size_t)limits.max_buffered_bytes / 2;
}
