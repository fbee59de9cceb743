#include "server/limits/budget.h"

#include <search.h>
#include <string.h>

#include "server/limits/limits.h"

#define SMALL_BYTES (64 * KIB)

struct account {
    const char *tenant;
    size_t bytes;
};

static void *accounts;
static size_t total;

static int compare_accounts(const void *a, const void *b)
{
    return strcmp(((const struct account *)a)->tenant, ((const struct account *)b)->tenant);
}

struct account *budget_account(const char *tenant)
{
    struct account **found =
        tfind(&(struct account){ .tenant = tenant }, &accounts, compare_accounts);
    if (found != NULL)
        return *found;
    struct account *account = xcalloc(1, sizeof *account);
    account->tenant = xstrdup(tenant);
    tsearch(account, &accounts, compare_accounts);
    return account;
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
