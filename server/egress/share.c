#include "server/egress/share.h"

#include <inttypes.h>

#include "base/table.h"
#include "base/work.h"
#include "server/limits/limits.h"

struct share {
    int64_t connections, resolvers;
};

static struct table shares; /* By tenant. */
static int64_t all_connections, all_resolvers;

struct share *share_of(const struct account *account)
{
    return table_get(&shares, budget_tenant(account), sizeof(struct share));
}

bool share_take_connection(struct share *share, struct error *err)
{
    int64_t left = limits.max_egress - all_connections;
    if (left <= limits.max_egress / 8 && share->connections >= left)
        return fail(err, ERROR_QUOTA,
                    "the server %s its limit of %" PRId64
                    " connections out (max_egress); try again later",
                    left > 0 ? "keeps for other tenants the rest of" : "has", limits.max_egress);
    share->connections++;
    all_connections++;
    return true;
}

void share_return_connection(struct share *share)
{
    share->connections--;
    all_connections--;
}

bool share_take_resolver(struct share *share)
{
    if (share->resolvers >= RESOLVE_THREADS - all_resolvers)
        return false;
    share->resolvers++;
    all_resolvers++;
    return true;
}

void share_return_resolver(struct share *share)
{
    share->resolvers--;
    all_resolvers--;
}
