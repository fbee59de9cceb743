#include "server/e2b/control.h"

#include "server/e2b/sandbox.h"

struct pending {
    struct waiter waiter;
    struct request *request;
    struct session *sandbox;
};

static void on_created(struct waiter *waiter, const struct error *err)
{
    struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);
    char envd[SIGNATURE_DIGITS + 1], traffic[SIGNATURE_DIGITS + 1];
    access_token(pending->sandbox, TOKEN_ENVD, envd);
    access_token(pending->sandbox, TOKEN_TRAFFIC, traffic);
    if (err != NULL)
        reply_error(pending->request, err);
    else
        reply_json(pending->request, 201,
                   json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s}", "templateID", "base",
                             "sandboxID", pending->sandbox->id, "clientID", "warmcell",
                             "envdVersion", "0.6.4", "domain", "warmcell-exposes-no-ports.invalid",
                             "envdAccessToken", envd, "trafficAccessToken", traffic));
    session_unref(pending->sandbox);
    free(pending);
}

static void create(struct request *request, struct session *sandbox)
{
    struct error err;
    OWNED_SETTINGS settings = settings_default();
    OWNED_JSON chosen = json_pack("{s:O*, s:O*}", "env", json_object_get(request->json, "envVars"),
                                  "metadata", json_object_get(request->json, "metadata"));
    if (!settings_apply(&settings, chosen, SETTINGS_CREATE, &err) ||
        (sandbox = session_create(request->tenant, &settings, false, &err)) == NULL) {
        reply_error(request, &err);
        return;
    }
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){ { .done = on_created }, request, session_ref(sandbox) };
    session_wait_open(sandbox, &pending->waiter);
}

static void connect_sandbox(struct request *request, struct session *sandbox)
{
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){ { .done = on_created }, request, session_ref(sandbox) };
    session_wait_open(sandbox, &pending->waiter);
}

static void kill_sandbox(struct request *request, struct session *sandbox)
{
    session_end(sandbox, "it was killed", 0, NULL);
    reply_empty(request, 204);
}

static bool admit(struct request *request, struct error *err)
{
    const char *key = request_header(request, "X-API-Key");
    return key != NULL ? router_admit_key(request, key, false, err)
                       : fail(err, ERROR_UNAUTHORIZED, "send a key, as X-API-Key: KEY");
}

static bool find(const struct request *request, struct session **sandbox, struct error *err)
{
    const struct route *route = request->route;
    return route->access != ACCESS_SESSION ||
           (*sandbox = sandbox_find(request->tenant, request->id, err)) != NULL;
}

static void refuse(struct request *request, const struct error *err, unsigned status,
                   const char *code)
{
    access_reply_error(request, err->kind == ERROR_SESSION_ENDED ? 404 : status, err->message);
}

static const struct route routes[] = {
    { "POST", "/sandboxes", create, ACCESS_KEY, BODY_JSON, NULL },
    { "POST", "/v2/sandboxes", create, ACCESS_KEY, BODY_JSON, NULL },
    { "POST", "/v2/sandboxes/{id}/connect", connect_sandbox, ACCESS_SESSION, BODY_JSON, NULL },
    { "DELETE", "/sandboxes/{id}", kill_sandbox, ACCESS_SESSION, BODY_NONE, NULL },
    { 0 },
};

const struct door e2b_control_door = {
    .routes = routes,
    .admit = admit,
    .find = find,
    .refuse = refuse,
    .lenient = true,
};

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
