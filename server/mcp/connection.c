#include "server/mcp/connection.h"

#include "base/hex.h"
#include "server/routing/permit.h"
#include "server/store/receipts.h"

/* The store remembers for a day that one has been closed, as it does an Idempotency-Key. */
static struct receipt closing_of(const struct request *request, const char *connection)
{
    struct receipt receipt = { 0 };
    OWNED_STRING owner = permit_owner(request);
    OWNED_STRING text = xasprintf("mcp\n%s\n%s", owner, connection);
    keys_sign(slice_of(text), receipt.key);
    return receipt;
}

bool connection_is_open(const struct request *request, const char *connection)
{
    struct receipt closing = closing_of(request, connection);
    return hex_is_id(connection, CONNECTION_DIGITS) && !receipts_find(&closing);
}

void connection_close(const struct request *request, const char *connection)
{
    struct error unused;
    const struct receipt closing = closing_of(request, connection);
    if (receipts_check_room(&unused))
        receipts_keep(&closing);
}
