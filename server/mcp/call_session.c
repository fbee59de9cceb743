/* Which session a call means, which is made if there is none. */
#include "server/mcp/call.h"
#include "server/routing/permit.h"

/* For a key that has one session, which a call may name by its id or by its name. */
static struct session *find_own_session(const char *tenant, const char *own, const char *given,
                                        struct error *err)
{
    struct session *session = session_find(tenant, own, err);
    if (session == NULL || given == NULL || given[0] == '\0' || strcmp(given, own) == 0 ||
        session_find_named(tenant, given) == session)
        return session;
    error_set(err, ERROR_FORBIDDEN, "this key is for one session only; leave out `session`");
    return NULL;
}

struct session *call_find_session(struct call *call, struct error *err)
{
    const char *tenant = call->tenant;
    const char *given = NULL;
    if (!tools_short_text(&(struct fields){ call->terms.arguments, "", err }, "session", &given))
        return NULL;
    const struct permit *permit = &call->caller.permit;
    if (permit->session[0] != '\0')
        return find_own_session(tenant, permit->session, given, err);

    OWNED_JSON name =
        fields_repaired_text(given != NULL && given[0] != '\0' ? given : call->terms.usual_session);
    struct session *session = session_find(tenant, json_string_value(name), err);
    if (session != NULL || err->kind != ERROR_SESSION_NOT_FOUND)
        return session;
    if ((session = session_find_named(tenant, json_string_value(name))) != NULL)
        return session_check_open(session, err) ? session : NULL;
    if (!permit_check(permit, MAY_CREATE, err)) {
        error_prefix(err, "`session` names none that exists, so one would have to be made");
        return NULL;
    }

    OWNED_SETTINGS settings = settings_default();
    OWNED_JSON chosen = json_pack("{s:O}", "name", name);
    call->is_new = true;
    if (settings_apply(&settings, chosen, SETTINGS_CREATE, err))
        return session_create(tenant, call->by, &settings, false, err);
    error_prefix(err, "`session`");
    return NULL;
}
