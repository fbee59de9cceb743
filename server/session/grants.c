#include "server/session/grants.h"

#include "server/audit/audit.h"
#include "server/egress/services.h"
#include "server/session/session.h"

static struct slice name_at(const json_t *names, size_t index)
{
    return fields_bytes(json_array_get(names, index));
}

static bool has_name(const json_t *names, struct slice name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (slice_equal(name_at(names, i), name))
            return true;
    return false;
}

bool grants_check_form(const json_t *names, struct error *err)
{
    bool ok = json_is_array(names) && json_array_size(names) <= SERVICES_MAX;
    for (size_t i = 0; ok && i < json_array_size(names); i++)
        ok = service_is_name(name_at(names, i));
    return ok || fail(err, ERROR_INVALID_REQUEST,
                      "`network.services` must be a list of at most %d names from GET /v1/services",
                      SERVICES_MAX);
}

/* One that the operator has since withdrawn allows nothing, and must not block another change. */
bool grants_check_tenant(const char *tenant, const json_t *names, const json_t *before,
                         struct error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!has_name(before, name_at(names, i)) &&
            services_find(tenant, name_at(names, i), err) == NULL)
            return fail_within(err, "`network.services`");
    return true;
}

json_t *grants_add_to_env(const json_t *names, json_t *env)
{
    json_t *all = env != NULL ? json_copy(env) : json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        OWNED_STRING variable = service_variable(name_at(names, i).data);
        OWNED_STRING url = service_local_url(name_at(names, i).data);
        json_object_set_new(all, variable, json_string(url));
    }
    return all;
}

const struct service *grants_find(const struct egress *egress, const char *name, struct error *err)
{
    const struct session *session = guest_session_of(egress);
    if (!has_name(session->settings.services, slice_of(name))) {
        error_set(err, ERROR_FORBIDDEN,
                  "this session has not been granted the service %s. Ask for it to be added to the "
                  "session's network.services, and try again",
                  name);
        return NULL;
    }
    const struct service *service = services_find(session->tenant, slice_of(name), err);
    if (service == NULL)
        error_set(err, ERROR_FORBIDDEN, "the operator has withdrawn the service %s", name);
    return service;
}

void grants_note_call(struct egress *egress, const struct call_note *note, const struct error *err)
{
    const struct session *session = guest_session_of(egress);
    json_t *detail = json_pack("{s:s, s:s, s:o, s:o?}", "service", note->service, "method",
                               note->method, "path", fields_repaired_text(note->path), "status",
                               note->status != 0 ? json_integer(note->status) : NULL);
    audit_record(&(struct deed){ .action = "service.call",
                                 .by = BY_SANDBOX,
                                 .tenant = session->tenant,
                                 .session = session->id,
                                 .err = err,
                                 .detail = detail });
}
