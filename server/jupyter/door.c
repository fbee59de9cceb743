#include "server/jupyter/door.h"

#include "base/clock.h"
#include "server/cluster/cluster.h"
#include "server/http/reply.h"
#include "server/jupyter/channel.h"
#include "server/jupyter/marks.h"
#include "server/jupyter/specs.h"
#include "server/routing/later.h"

/* Access */

/* For the caller to free, or NULL. */
static char *key_of(const struct request *request)
{
    const char *parameter = query_get(&request->query, "token");
    char *key = router_credentials(request, "token");
    if (key == NULL)
        key = router_credentials(request, "Bearer");
    return key == NULL && parameter != NULL ? xstrdup(parameter) : key;
}

static bool admit(struct request *request, struct error *err)
{
    OWNED_STRING key = key_of(request);
    if (key == NULL)
        return fail(err, ERROR_UNAUTHORIZED, "send a key, as Authorization: token KEY");
    return router_admit_key(request, key, err);
}

static bool find_session(const struct request *request, struct session **session, struct error *err)
{
    if (request->id == NULL)
        return true;
    OWNED_BUFFER id = { 0 };
    for (struct slice rest = slice_of(request->id); rest.length > 0;)
        buffer_add(&id, slice_split(&rest, '-'));
    *session = session_find(request->tenant, buffer_slice(&id).data, err);
    return *session != NULL;
}

/* Only a 404 tells Jupyter Server that a kernel has gone. */
static void refuse(struct request *request, const struct error *err, unsigned status,
                   const char *code)
{
    reply_json(
        request, err->kind == ERROR_SESSION_ENDED ? 404 : status,
        json_pack("{s:o, s:s}", "message", fields_repaired_text(err->message), "reason", code));
}

/* Kernels */

/* Jupyter Server's routes match nothing but the groups of a UUID. */
static char *kernel_id(const struct session *session)
{
    const char *id = session->id;
    return xasprintf("%.8s-%.4s-%.4s-%.4s-%s", id, id + 8, id + 12, id + 16, id + 20);
}

static json_t *describe(struct session *session)
{
    OWNED_STRING id = kernel_id(session);
    bool busy = session_is_busy(session);
    // clang-format off
    return json_pack("{s:s, s:s, s:o, s:s, s:I}",
        "id", id,
        "name", specs_name(session->settings.template),
        "last_activity", fields_time(busy ? clock_wall_ms() : session->last_used_ms),
        "execution_state", busy ? "busy" : "idle",
        "connections", (json_int_t)channel_count_connections(session));
    // clang-format on
}

static bool read_settings(json_t *body, struct settings *settings, struct error *err)
{
    const char *name = NULL;
    const struct template *template = NULL;
    if (!fields_text(&(struct fields){ body, "", err }, "name", &name) ||
        (template = specs_find(name, err)) == NULL)
        return false;
    OWNED_JSON chosen =
        json_pack("{s:s, s:O?}", "template", template->name, "env", json_object_get(body, "env"));
    return settings_apply(settings, chosen, SETTINGS_CREATE, err);
}

static void introduce(struct request *request, struct session *session)
{
    OWNED_STRING id = kernel_id(session);
    OWNED_STRING location = xasprintf("/api/kernels/%s", id);
    reply_json(request, 201, describe(session));
    reply_add_header(request, "Location", location);
}

static void create_kernel(struct request *request, struct session *session)
{
    struct error err;
    OWNED_SETTINGS settings = settings_default();
    if (!read_settings(request->json, &settings, &err) ||
        (session = session_create(request->tenant, request_actor(request), &settings, false,
                                  &err)) == NULL) {
        reply_error(request, &err);
        return;
    }
    mark_set(session, MARK_OWN, true);
    session_wait_open(session, later_handle(request, session, introduce));
}

/* Some clients shut down all that is listed, so other sessions are found only by their ids. */
static void list_kernels(struct request *request, struct session *session)
{
    json_t *kernels = json_array();
    list_for_each (listed, sessions_all(), struct session, node) {
        if (listed->phase != SESSION_OPEN || strcmp(listed->tenant, request->tenant) != 0 ||
            !permit_reaches(&request->permit, listed->id) || !mark_is_set(listed, MARK_OWN))
            continue;
        json_t *description = describe(listed);
        cluster_mark_item(request, description, listed->serial);
        json_array_append_new(kernels, description);
    }
    if (!cluster_reply_part(request, kernels, false))
        reply_json(request, 200, kernels);
}

static void get_kernel(struct request *request, struct session *session)
{
    reply_json(request, 200, describe(session));
}

static void delete_kernel(struct request *request, struct session *session)
{
    session_delete(request->tenant, request_actor(request), session->id,
                   later_reply(request, session, NULL));
}

static void interrupt_kernel(struct request *request, struct session *session)
{
    channel_interrupt(session);
    reply_empty(request, 204);
}

static void restart_kernel(struct request *request, struct session *session)
{
    mark_set(session, MARK_RESTARTED, true);
    session_restart(session, request_actor(request), later_handle(request, session, get_kernel));
}

static void connect_to_kernel(struct request *request, struct session *session)
{
    OWNED_STRING key = key_of(request);
    struct channel *channel = channel_open(session);
    client_connect(request, channel, key);
    channel_unref(channel);
}

/* Specifications */

static void list_specs(struct request *request, struct session *session)
{
    reply_json(request, 200, specs_list());
}

static void get_spec(struct request *request, struct session *session)
{
    struct error err;
    const struct template *template = specs_find(request->name, &err);
    if (template != NULL)
        reply_json(request, 200, specs_describe(template));
    else
        reply_error(request, &err);
}

/* In a cluster */

static void reply_kernels(struct request *request, json_t *items, const char *next, json_t *missing)
{
    reply_json(request, 200, json_incref(items));
}

static bool divert(struct request *request)
{
    static const struct list_shape shape = { .reply = reply_kernels };
    route_handler *handle = request->route->handle;
    if (handle == list_kernels)
        return cluster_gather(request, &shape, false);
    return handle == create_kernel &&
           cluster_divert(request, &(struct whereabouts){ .creates = true });
}

// clang-format off
static const struct route routes[] = {
    { "GET",    "/api/kernelspecs",            list_specs,        ACCESS_KEY,     BODY_NONE, NULL, ANY_KEY },
    { "GET",    "/api/kernelspecs/{name}",     get_spec,          ACCESS_KEY,     BODY_NONE, NULL, ANY_KEY },
    { "GET",    "/api/kernels",                list_kernels,      ACCESS_KEY,     BODY_NONE, NULL, ANY_KEY },
    { "POST",   "/api/kernels",                create_kernel,     ACCESS_KEY,     BODY_JSON, NULL, MAY_CREATE },
    { "GET",    "/api/kernels/{id}",           get_kernel,        ACCESS_SESSION, BODY_NONE, NULL, ANY_KEY },
    { "DELETE", "/api/kernels/{id}",           delete_kernel,     ACCESS_SESSION, BODY_NONE, NULL, MAY_MANAGE },
    { "POST",   "/api/kernels/{id}/interrupt", interrupt_kernel,  ACCESS_SESSION, BODY_NONE, NULL, MAY_CELLS | MAY_MANAGE },
    { "POST",   "/api/kernels/{id}/restart",   restart_kernel,    ACCESS_SESSION, BODY_NONE, NULL, MAY_CELLS | MAY_MANAGE },
    { "GET",    "/api/kernels/{id}/channels",  connect_to_kernel, ACCESS_SESSION, BODY_NONE, NULL, MAY_CELLS },
    { 0 },
};
// clang-format on

const struct door jupyter_door = {
    .routes = routes,
    .admit = admit,
    .find = find_session,
    .divert = divert,
    .refuse = refuse,
    .lenient = true,
};
