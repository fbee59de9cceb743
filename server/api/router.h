/* The table of routes, and the checks that every request passes on its way to one. */
#pragma once

#include "server/http/request.h"
#include "server/session/session.h"

/* `session` is the one that the route names, borrowed and the caller's own; else NULL. */
typedef void route_handler(struct request *request, struct session *session);

/* Forgetting the field means that a key is needed. */
enum access {
    ACCESS_KEY,
    ACCESS_ADMIN,
    ACCESS_SESSION, /* A key of the tenant who has the session {id}. */
    ACCESS_HISTORY, /* The same, and the session may have ended if its history is kept. */
    ACCESS_LINK,    /* A signature for the file {path} in the session {id}. */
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
    const char
        *parameters; /* Of the query, with spaces between. One that ends in "." is a prefix. */
};

/* Ends with an entry that has no method. */
extern const struct route routes[];

void router_handle(struct request *request);
