#include "server/e2b/sandbox.h"

bool sandbox_is(const struct session *session)
{
    return session->phase == SESSION_OPEN && !session->one_shot;
}

bool sandbox_is_paused(const struct session *sandbox)
{
    return sandbox->paused && sandbox->paused_by_user;
}

static struct session *not_found(struct error *err)
{
    error_set(err, ERROR_SESSION_NOT_FOUND, "no sandbox has that id; it may have timed out");
    return NULL;
}

struct session *sandbox_find(const char *tenant, const char *id, struct error *err)
{
    struct session *session = session_find(tenant, id, err);
    if (session == NULL && err->kind != ERROR_SESSION_NOT_FOUND)
        return NULL;
    return session != NULL && sandbox_is(session) ? session : not_found(err);
}

struct session *sandbox_find_any(const char *id, struct error *err)
{
    struct session *session = session_find_files(id, err);
    if (session == NULL && err->kind == ERROR_UNAVAILABLE)
        return NULL;
    return session != NULL && sandbox_is(session) ? session : not_found(err);
}

bool sandbox_wake(struct session *sandbox, struct error *err)
{
    return !sandbox_is_paused(sandbox) ||
           fail(err, ERROR_SESSION_NOT_FOUND, "it is paused; connect to resume it");
}
