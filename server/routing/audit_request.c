#include "server/routing/audit_request.h"

#include "base/hex.h"
#include "server/routing/router.h"

const char *request_actor(const struct request *request)
{
    const struct route *route = request->route;
    if (route != NULL && route->access == ACCESS_LINK)
        return BY_LINK;
    if (request->key_id[0] != '\0')
        return request->key_id;
    return request->tenant != NULL ? BY_TOKEN : BY_ANONYMOUS;
}

/* The route's pattern and not the path, where a key may have been put by mistake. */
void request_audit_refusal(const struct request *request, const struct error *err)
{
    const struct route *route = request->route;
    OWNED_STRING name = route != NULL ? xasprintf("%s %s", route->method, route->pattern) : NULL;
    OWNED_STRING address = request_address(request);
    bool names_session = request->id != NULL && hex_is_id(request->id, SESSION_ID_DIGITS);
    audit_refusal(&(struct deed){
        .action = "request.refuse",
        .by = err->kind == ERROR_LINK_INVALID ? BY_ANONYMOUS : request_actor(request),
        .tenant = request->tenant,
        .session = names_session ? request->id : NULL,
        .err = err,
        .detail = json_pack("{s:s*, s:s*}", "route", name, "address", address),
    });
}
