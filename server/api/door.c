/* Who may use the native API, and which session a request means. */
#include "server/api/idempotency.h"
#include "server/api/metrics.h"
#include "server/api/rest.h"

static bool admit(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    if (route->access == ACCESS_LINK)
        return links_admit(request, err);
    if (route->access == ACCESS_METRICS)
        return metrics_admit(request, err);
    return router_admit_bearer(request, err);
}

static bool find_session(const struct request *request, struct session **session, struct error *err)
{
    const struct route *route = request->route;
    if (route->access == ACCESS_SESSION)
        *session = session_find(request->tenant, request->id, err);
    else if (route->access == ACCESS_HISTORY)
        *session = session_find_history(request->tenant, request->id, err);
    else if (route->access == ACCESS_LINK)
        *session = session_find_files(request->id, err);
    else
        return true;
    return *session != NULL;
}

const struct door rest_door = {
    .routes = rest_routes,
    .admit = admit,
    .find = find_session,
    .divert = rest_divert,
    .guard = idempotency_guard,
};
