#include "server/egress/services.h"

#include <ctype.h>

#include "sandbox/protocol.h"

struct services services;

bool service_is_name(struct slice name)
{
    for (size_t i = 0; i < name.length; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '-' && name.data[i] != '_')
            return false;
    return name.length > 0 && name.length <= SERVICE_NAME_MAX;
}

char *service_variable(const char *name)
{
    char *variable = xasprintf(SERVICE_VARIABLE "%s", name);
    for (char *at = variable; *at != '\0'; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return variable;
}

char *service_local_url(const char *name)
{
    return xasprintf(PROXY_URL SERVICE_PATH "%s", name);
}

bool service_is_for(const struct service *service, const char *tenant)
{
    for (struct slice rest = slice_of(service->tenants); rest.length > 0;) {
        struct slice one = slice_trim(slice_split(&rest, ','));
        if (slice_is(one, "*") || slice_is(one, tenant))
            return true;
    }
    return false;
}

const struct service *services_find(const char *tenant, struct slice name, struct error *err)
{
    for (size_t i = 0; i < services.count; i++)
        if (slice_is(name, services.of[i].name) && service_is_for(&services.of[i], tenant))
            return &services.of[i];
    error_set(err, ERROR_INVALID_REQUEST,
              "you have no service named \"%.*s\"; GET /v1/services lists yours", (int)name.length,
              name.data);
    return NULL;
}
