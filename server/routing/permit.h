/*
 * Narrow keys: what each may do, to which session, how often and until when. A full key passes
 * every check here. The router makes them, and so does a door whose one route does many things.
 */
#pragma once

#include "server/http/request.h"

/*
 * A key has some of these, and an operation needs any one of those that it lists. So one that lists
 * none is for full keys only. Stored, so they only grow at the end.
 */
enum {
    MAY_READ = 1 << 0,
    MAY_CELLS = 1 << 1,
    MAY_COMMANDS = 1 << 2,
    MAY_FILES = 1 << 3,
    MAY_PACKAGES = 1 << 4,
    MAY_MANAGE = 1 << 5,
    MAY_CREATE = 1 << 6,
    MAY_NETWORK = 1 << 7,

    MAY_RUN = MAY_CELLS | MAY_COMMANDS | MAY_PACKAGES,
    MAY_DOWNLOAD = MAY_READ | MAY_FILES,
    ANY_KEY = (1 << 8) - 1,
};

/* From the fields of a request for a narrow key. */
bool permit_read(const struct fields *fields, const char *tenant, struct permit *out,
                 struct error *err);

/* A new object, with the fields that a narrow key has and a full one lacks. */
json_t *permit_describe(const struct permit *permit);

static inline bool permit_allows(const struct permit *permit, unsigned needs)
{
    return !permit->narrow || (permit->may & needs) != 0;
}

/* Like permit_allows, with the reason. */
bool permit_check(const struct permit *permit, unsigned needs, struct error *err);

static inline bool permit_reaches(const struct permit *permit, const char *session)
{
    return permit->session[0] == '\0' || strcmp(permit->session, session) == 0;
}

/* Counts one request towards the key's rate. */
bool permit_spend(const char *key_id, const struct permit *permit, struct error *err);

/* For the router, once the key is known. From then on the request is cut off if its key ends. */
bool permit_admit(const struct request *request, unsigned needs, struct error *err);

/* For the router, before the handler. `session` is the id of the one that it names, or NULL. */
bool permit_confirm(const struct request *request, unsigned needs, const char *session,
                    struct error *err);

/* For a route whose body is JSON. Naming `network` is an operation of its own, on any of them. */
bool permit_check_body(const struct request *request, unsigned needs, struct error *err);

/* Cuts off the requests whose narrow keys have ended. It is also done every second. */
void permit_sweep(void);

/* Whose idempotency keys and the like these are: the tenant's, or a narrow key's own. To free. */
char *permit_owner(const struct request *request);
