#include "server/mcp/door.h"

#include "server/mcp/endpoint.h"

// clang-format off
static const struct route routes[] = {
    { "POST",   "/mcp", mcp_post,   ACCESS_KEY, BODY_RPC,  "session", ANY_KEY },
    { "DELETE", "/mcp", mcp_delete, ACCESS_KEY, BODY_NONE, "session", ANY_KEY },
    { 0 },
};
// clang-format on

const struct door mcp_door = { .routes = routes,
                               .admit = router_admit_bearer,
                               .divert = mcp_divert };
