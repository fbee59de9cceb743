/* The routes of the control API, which takes the same keys as the native one. */
#include "server/e2b/control.h"

#include "server/e2b/divert.h"

static void no_builds(struct request *request, struct session *sandbox)
{
    reply_failure(request, ERROR_UNSUPPORTED,
                  "warmcell does not support building or managing templates. The operator defines "
                  "them in the server's configuration, and a snapshot can serve as one");
}

static void no_volumes(struct request *request, struct session *sandbox)
{
    reply_failure(request, ERROR_UNSUPPORTED, "warmcell does not support volumes");
}

static void no_secrets(struct request *request, struct session *sandbox)
{
    reply_failure(request, ERROR_UNSUPPORTED,
                  "warmcell does not support secrets; give the sandbox environment variables");
}

static void no_logs(struct request *request, struct session *sandbox)
{
    reply_failure(request, ERROR_UNSUPPORTED,
                  "warmcell does not support sandbox logs; see the session's history instead");
}

// clang-format off
static const struct route routes[] = {
    { "POST",   "/sandboxes",                       create_sandbox,           ACCESS_KEY,     BODY_JSON, NULL },
    { "POST",   "/v2/sandboxes",                    create_sandbox,           ACCESS_KEY,     BODY_JSON, NULL },
    { "GET",    "/v2/sandboxes",                    inventory_list,           ACCESS_KEY,     BODY_NONE, "metadata state template startedAfter order limit nextToken" },
    { "GET",    "/sandboxes/{id}",                  inventory_get,            ACCESS_SESSION, BODY_NONE, NULL },
    { "DELETE", "/sandboxes/{id}",                  lifetime_kill,            ACCESS_SESSION, BODY_NONE, NULL },
    { "POST",   "/sandboxes/{id}/connect",          lifetime_connect,         ACCESS_SESSION, BODY_JSON, NULL },
    { "POST",   "/v2/sandboxes/{id}/connect",       lifetime_connect,         ACCESS_SESSION, BODY_JSON, NULL },
    { "POST",   "/sandboxes/{id}/pause",            lifetime_pause,           ACCESS_SESSION, BODY_JSON, NULL },
    { "POST",   "/sandboxes/{id}/timeout",          lifetime_set_timeout,     ACCESS_SESSION, BODY_JSON, NULL },
    { "PUT",    "/sandboxes/{id}/paused-retention", lifetime_set_retention,   ACCESS_SESSION, BODY_JSON, NULL },
    { "POST",   "/sandboxes/{id}/fork",             create_forks,             ACCESS_SESSION, BODY_JSON, NULL },
    { "GET",    "/sandboxes/{id}/metrics",          metrics_of_sandbox,       ACCESS_SESSION, BODY_NONE, NULL },
    { "PUT",    "/sandboxes/{id}/network",          network_replace,          ACCESS_SESSION, BODY_JSON, NULL },
    { "POST",   "/sandboxes/{id}/snapshots",        snapshots_create,         ACCESS_SESSION, BODY_JSON, NULL },
    { "GET",    "/snapshots",                       snapshots_list,           ACCESS_KEY,     BODY_NONE, "sandboxID name limit nextToken" },
    { "GET",    "/templates/aliases/{name}",        snapshots_check_template, ACCESS_KEY,     BODY_NONE, NULL },
    { "DELETE", "/templates/tags",                  no_builds,                ACCESS_KEY,     BODY_JSON, NULL },
    { "DELETE", "/templates/{name}",                snapshots_delete,         ACCESS_KEY,     BODY_NONE, NULL },

    { "GET",    "/templates/{path}",                no_builds,                ACCESS_KEY,     BODY_NONE, NULL },
    { "POST",   "/templates/tags",                  no_builds,                ACCESS_KEY,     BODY_JSON, NULL },
    { "GET",    "/v2/templates",                    no_builds,                ACCESS_KEY,     BODY_NONE, NULL },
    { "GET",    "/v2/templates/{path}",             no_builds,                ACCESS_KEY,     BODY_NONE, NULL },
    { "POST",   "/v3/templates",                    no_builds,                ACCESS_KEY,     BODY_JSON, NULL },
    { "GET",    "/volumes",                         no_volumes,               ACCESS_KEY,     BODY_NONE, NULL },
    { "POST",   "/volumes",                         no_volumes,               ACCESS_KEY,     BODY_JSON, NULL },
    { "GET",    "/volumes/{name}",                  no_volumes,               ACCESS_KEY,     BODY_NONE, NULL },
    { "DELETE", "/volumes/{name}",                  no_volumes,               ACCESS_KEY,     BODY_NONE, NULL },
    { "GET",    "/secrets",                         no_secrets,               ACCESS_KEY,     BODY_NONE, NULL },
    { "POST",   "/secrets",                         no_secrets,               ACCESS_KEY,     BODY_JSON, NULL },
    { "GET",    "/secrets/{name}",                  no_secrets,               ACCESS_KEY,     BODY_NONE, NULL },
    { "POST",   "/secrets/{name}",                  no_secrets,               ACCESS_KEY,     BODY_JSON, NULL },
    { "DELETE", "/secrets/{name}",                  no_secrets,               ACCESS_KEY,     BODY_NONE, NULL },
    { "GET",    "/v2/sandboxes/{id}/logs",          no_logs,                  ACCESS_KEY,     BODY_NONE, NULL },
    { 0 },
};
// clang-format on

static bool admit(struct request *request, struct error *err)
{
    const char *key = request_header(request, "X-API-Key");
    return key != NULL ? router_admit_key(request, key, err)
                       : fail(err, ERROR_UNAUTHORIZED, "send a key, as X-API-Key: KEY");
}

static bool find(const struct request *request, struct session **sandbox, struct error *err)
{
    const struct route *route = request->route;
    if (route->access != ACCESS_SESSION)
        return true;
    *sandbox = sandbox_find(request->tenant, request->id, err);
    return *sandbox != NULL;
}

static void refuse(struct request *request, const struct error *err, unsigned status,
                   const char *code)
{
    access_reply_error(request, err->kind == ERROR_SESSION_ENDED ? 404 : status, err->message);
}

const struct door e2b_control_door = {
    .routes = routes,
    .admit = admit,
    .find = find,
    .divert = divert_control,
    .refuse = refuse,
    .lenient = true,
};

/* Whether a sandbox is running: the door has already refused any other. */
static void report_health(struct request *request, struct session *sandbox)
{
    reply_empty(request, 204);
}

static const struct route health_routes[] = {
    { "GET", "/health", report_health, ACCESS_SESSION, BODY_NONE, NULL },
    { 0 },
};

const struct door e2b_health_door = {
    .routes = health_routes,
    .admit = access_admit,
    .find = access_find,
    .refuse = access_refuse,
    .lenient = true,
};
