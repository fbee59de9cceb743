#include "server/routing/router.h"

#include <strings.h>

#include "server/http/origin.h"
#include "server/http/reply.h"
#include "server/store/keys.h"
#include "server/workspace/path.h"

static const struct detours *detours; /* Or NULL. */

struct captures {
    struct slice id, name, path; /* `data` is NULL unless the pattern has it. */
};

/* On the path as it was sent, so that an escaped slash can never pass for a real one. */
static bool match(const char *pattern_text, struct slice path, struct captures *captures)
{
    *captures = (struct captures){ 0 };
    for (struct slice pattern = slice_of(pattern_text); pattern.length > 0;) {
        struct slice expected = slice_split(&pattern, '/');
        if (slice_is(expected, "{path}")) {
            captures->path = path;
            return path.length > 0;
        }
        struct slice found = slice_split(&path, '/');
        if (slice_is(expected, "{id}") && found.length > 0)
            captures->id = found;
        else if (slice_is(expected, "{name}") && found.length > 0)
            captures->name = found;
        else if (!slice_equal(expected, found))
            return false;
    }
    return path.length == 0;
}

/* If there is none, `allowed` gets the methods that the path does have. */
static const struct route *find_route(struct request *request, struct captures *captures,
                                      struct buffer *allowed)
{
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    for (const struct door *const *door = doors; *door != NULL; door++) {
        for (const struct route *route = (*door)->routes; route->method != NULL; route++) {
            if (!match(route->pattern, request->path, captures))
                continue;
            request->door = *door;
            request->refuse = (*door)->refuse;
            if (strcmp(route->method, method) == 0)
                return route;
            buffer_printf(allowed, "%s%s", allowed->length > 0 ? ", " : "", route->method);
        }
    }
    return NULL;
}

char *router_credentials(const struct request *request, const char *scheme)
{
    const char *header = request_header(request, "Authorization");
    size_t length = strlen(scheme);
    if (header == NULL || strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
        return NULL;
    const char *start = header + length + strspn(header + length, " ");
    for (length = strlen(start); length > 0 && start[length - 1] == ' ';)
        length--;
    return xstrndup(start, length);
}

void router_admit_tenant(struct request *request, const char *tenant)
{
    request->tenant = xstrdup(tenant);
    request->charge.account = budget_account(tenant);
}

void router_admit_holder(struct request *request, const struct key *key)
{
    router_admit_tenant(request, key->tenant);
    memcpy(request->key_id, key->id, sizeof request->key_id);
    request->permit = key->permit;
}

bool router_admit_key(struct request *request, const char *secret, struct error *err)
{
    struct key key;
    if (!keys_authenticate(secret, &key, err))
        return false;
    router_admit_holder(request, &key);
    return true;
}

bool router_admit_bearer(struct request *request, struct error *err)
{
    OWNED_STRING secret = router_credentials(request, "Bearer");
    if (secret == NULL)
        return fail(err, ERROR_UNAUTHORIZED, "send a key, as Authorization: Bearer KEY");
    return router_admit_key(request, secret, err);
}

static bool decode_captures(struct request *request, const struct captures *captures,
                            struct error *err)
{
    if (captures->id.data != NULL && (request->id = url_decode(captures->id, false, err)) == NULL)
        return false;
    if (captures->name.data != NULL &&
        (request->name = url_decode(captures->name, false, err)) == NULL)
        return false;
    if (captures->path.data == NULL)
        return true;
    OWNED_STRING path = url_decode(captures->path, false, err);
    return path != NULL && path_normalize(slice_of(path), &request->file_path, err) &&
           (request->file_path[0] != '\0' ||
            fail(err, ERROR_INVALID_PATH,
                 "that path is the workspace itself; name something in it"));
}

static bool check_parameters(const struct request *request, const char *known, struct error *err)
{
    for (size_t i = 0; known != NULL && i < request->query.count; i++) {
        const char *name = request->query.parameters[i].name;
        struct slice compared = { name, strcspn(name, ".") + (strchr(name, '.') != NULL) };
        if (!slice_has_word(slice_of(known), ' ', compared))
            return fail(err, ERROR_INVALID_REQUEST, "unknown parameter `%.100s`; %s%s", name,
                        known[0] != '\0' ? "the parameters are: "
                                         : "none is expected. In a file's name, write ? as %3F",
                        known);
    }
    return true;
}

/* The session is looked up only now, because it may end while a body is arriving. */
static bool find_session(const struct request *request, struct session **session, struct error *err)
{
    const struct route *route = request->route;
    bool found = request->door->find == NULL || request->door->find(request, session, err);

    /* The permit's refusal comes first, so that a key learns nothing about other sessions. */
    const char *named = *session != NULL ? (*session)->id : request->id;
    return permit_confirm(request, route->needs, named, err) && found;
}

void router_resume(struct request *request)
{
    const struct door *door = request->door;
    const struct route *route = request->route;
    struct session *session = NULL;
    struct error err;
    if (!find_session(request, &session, &err) ||
        (route->body == BODY_JSON && !permit_check_body(request, route->needs, &err)) ||
        (route->body == BODY_NONE && !door->lenient &&
         !fields_only(&(struct fields){ request->json, "", &err }, "")))
        reply_error(request, &err);
    else if (door->guard != NULL)
        door->guard(request, session, route->handle);
    else
        route->handle(request, session);
}

static void call_handler(struct request *request)
{
    if (detours == NULL || !detours->before_handler(request))
        router_resume(request);
}

static bool pass(struct request *request, bool passed, const struct error *err)
{
    if (!passed)
        reply_error(request, err);
    return passed;
}

/* If not, the request has been refused or has taken a detour. */
static bool admit(struct request *request, const struct route *route,
                  const struct captures *captures)
{
    struct error err;
    return pass(request, decode_captures(request, captures, &err), &err) &&
           (detours == NULL || !detours->before_key(request)) &&
           pass(request, route->access == ACCESS_PUBLIC || request->door->admit(request, &err),
                &err) &&
           (detours == NULL || !detours->after_key(request)) &&
           pass(request, permit_admit(request, route->needs, &err), &err) &&
           pass(request, check_parameters(request, route->parameters, &err), &err);
}

static void read_body(struct request *request, const struct route *route)
{
    if (route->body == BODY_STREAM) {
        call_handler(request);
        return;
    }
    request->takes_malformed = route->body == BODY_RPC;
    request->takes_any_type = request->door->lenient;
    request_read_json(request, route->body != BODY_NONE ? INT64_MAX : (int64_t)KIB, call_handler);
}

void router_handle(struct request *request)
{
    struct error err;
    struct captures captures;
    OWNED_BUFFER allowed = { 0 };
    const struct route *route = request->route = find_route(request, &captures, &allowed);

    if (!origin_check(request_header(request, "Host"), request_header(request, "Origin"), &err)) {
        reply_error(request, &err);
    } else if (route == NULL && allowed.length > 0) {
        reply_failure(request, ERROR_METHOD_NOT_ALLOWED, "that path takes only %s", allowed.data);
        reply_add_header(request, "Allow", allowed.data);
    } else if (route == NULL) {
        reply_failure(request, ERROR_ROUTE_NOT_FOUND,
                      "there is no such route; start with POST /v1/sessions");
    } else if (admit(request, route, &captures)) {
        read_body(request, route);
    }
}

void router_set_detours(const struct detours *given)
{
    detours = given;
}
