/* Doors, their tables of routes, and the checks that every request passes on its way to one. */
#pragma once

#include "server/http/request.h"
#include "server/routing/audit_request.h"
#include "server/routing/permit.h"
#include "server/session/session.h"

/* `session` is the one that the route names, borrowed and the caller's own; else NULL. */
typedef void route_handler(struct request *request, struct session *session);

/* Forgetting the field means that a key is needed. */
enum access {
    ACCESS_KEY,
    ACCESS_SESSION, /* A key of the tenant who has the session {id}. */
    ACCESS_HISTORY, /* The same, and the session may have ended if its history is kept. */
    ACCESS_LINK,    /* A signature for the file {path} in the session {id}. */
    ACCESS_METRICS, /* The admin key, or the token for scrapers. */
    ACCESS_PUBLIC,
};

struct route {
    const char *method;
    const char *pattern; /* {id} and {name} are one part of the path, {path} all the rest. */
    route_handler *handle;
    enum access access;
    enum {
        BODY_NONE, /* Or an empty object. */
        BODY_JSON,
        BODY_RPC,    /* JSON, and the handler answers for a body that is not. */
        BODY_STREAM, /* The handler is called before the body, and reads it. */
    } body;

    /* Of the query, with spaces between. One that ends in "." is a prefix. NULL allows any. */
    const char *parameters;

    /*
     * A narrow key needs one of these MAY_ bits, so forgetting the field refuses it. A key for one
     * session also needs the route to name that session, or to have ANY_KEY and show no other.
     */
    unsigned needs;
};

/* One protocol's way in. They share the port, and no two have a path in common. */
struct door {
    const struct route *routes; /* Ends with an entry that has no method. */

    /* Checks the credentials for any route but a public one, before the body is read. */
    bool (*admit)(struct request *request, struct error *err);

    /* Optional. Sets *session if the route names one. Called once a JSON body has arrived. */
    bool (*find)(const struct request *request, struct session **session, struct error *err);

    /* Optional. Calls the handler in the router's place. */
    void (*guard)(struct request *request, struct session *session, route_handler *handle);

    /* Optional, for a cluster: see its header. Before the credentials, and before the handler. */
    bool (*divert_unread)(struct request *request);
    bool (*divert)(struct request *request);

    /* Optional. How reply_error words an error here. */
    error_wording *refuse;

    /* Its clients are not ours: a body is JSON whatever it claims, and an unwanted one is ignored.
     */
    bool lenient;
};

/* Ends with NULL. */
extern const struct door *const doors[];

void router_handle(struct request *request);

/* Where a cluster may take a request off its way. Each returns true if it has. */
struct detours {
    bool (*before_key)(struct request *request);
    bool (*after_key)(struct request *request);
    bool (*before_handler)(struct request *request);
};

void router_set_detours(const struct detours *given);

/* For a request that `before_handler` has taken, and that belongs here after all. */
void router_resume(struct request *request);

/* For `admit`. Makes the request that key's tenant's, or the tenant's that the door has found. */
bool router_admit_bearer(struct request *request, struct error *err);
bool router_admit_key(struct request *request, const char *secret, struct error *err);
void router_admit_holder(struct request *request, const struct key *key);
void router_admit_tenant(struct request *request, const char *tenant);

static inline bool request_by_admin(const struct request *request)
{
    return strcmp(request->key_id, ADMIN_KEY_ID) == 0;
}

/* What follows `scheme` and a space in the Authorization header, for the caller to free. Or NULL.
 */
char *router_credentials(const struct request *request, const char *scheme);

/* Query parameters. They leave *out alone if it is not given. */
bool parameter_flag(const struct request *request, const char *name, bool *out, struct error *err);
bool parameter_whole(const struct request *request, const char *name, int64_t least, int64_t most,
                     int64_t *out, struct error *err);

/* Sets the request's `file_path` from the parameter `path`. With none it is the workspace. */
bool parameter_path(struct request *request, struct error *err);
