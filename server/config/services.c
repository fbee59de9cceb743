#include "server/config/services.h"

#include <fcntl.h>

#include "server/config/secret.h"
#include "server/egress/service_path.h"
#include "server/egress/service_request.h"

void services_init(void)
{
    services.count = 0;
}

/* Reading */

static bool check_new_name(const char *name, struct error *err)
{
    if (!service_is_name(slice_of(name)))
        return fail(err, ERROR_INVALID_REQUEST,
                    "a service's name has 1 to %d of a-z, A-Z, 0-9, _ and -", SERVICE_NAME_MAX);
    OWNED_STRING variable = service_variable(name);
    for (size_t i = 0; i < services.count; i++) {
        OWNED_STRING other = service_variable(services.of[i].name);
        if (strcmp(variable, other) == 0)
            return fail(err, ERROR_INVALID_REQUEST, "there is a service \"%s\" already",
                        services.of[i].name);
    }
    return services.count < SERVICES_MAX ||
           fail(err, ERROR_INVALID_REQUEST, "there can be only %d services", SERVICES_MAX);
}

struct service *services_define(const char *name, struct error *err)
{
    if (!check_new_name(name, err))
        return NULL;
    services.of[services.count] = (struct service){ .name = name };
    return &services.of[services.count++];
}

/* No message quotes a URL or a header, into which someone may have pasted a secret. */
static bool check_url(struct service *service, struct error *err)
{
    static const char scheme[] = "https://";
    if (strncmp(service->url, scheme, strlen(scheme)) != 0 || strpbrk(service->url, "@?# ") != NULL)
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected https://HOST[:PORT][/PATH], with no user and no query");
    const char *authority = service->url + strlen(scheme);
    size_t length = strcspn(authority, "/");
    if (!destination_parse(&service->destination, (struct slice){ authority, length }, err))
        return false;
    if (service->destination.port == 0)
        service->destination.port = PORT_HTTPS;
    OWNED_BUFFER unused = { 0 };
    return service_path_normalise(&unused, slice_of(authority + length), err);
}

static bool check_header(struct service *service, struct error *err)
{
    return service_request_check_header(service->header, err);
}

static bool add_rule(struct service *service, const char *rule, struct error *err)
{
    if (service->allow_count == SERVICE_RULES_MAX)
        return fail(err, ERROR_INVALID_REQUEST, "there can be only %d", SERVICE_RULES_MAX);
    if (!service_path_check_rule(rule, err))
        return false;
    service->allow[service->allow_count++] = rule;
    return true;
}

bool services_set(struct service *service, const char *name, const char *value, struct error *err)
{
    const struct {
        const char *name, **value;
        bool (*check)(struct service *service, struct error *err);
    } settings[] = {
        { "description", &service->description, NULL },
        { "url", &service->url, check_url },
        { "tenants", &service->tenants, NULL },
        { "header", &service->header, check_header },
        { "secret_file", &service->secret_file, NULL },
        { "secret_env", &service->secret_env, NULL },
    };
    if (strcmp(name, "allow") == 0)
        return add_rule(service, value, err) || fail_within(err, "allow");
    for (size_t i = 0; i < LENGTH(settings); i++) {
        if (strcmp(name, settings[i].name) != 0)
            continue;
        if (*settings[i].value != NULL)
            return fail(err, ERROR_INVALID_REQUEST, "%s is set already", name);
        *settings[i].value = value;
        return settings[i].check == NULL || settings[i].check(service, err) ||
               fail_within(err, "%s", name);
    }
    return fail(err, ERROR_INVALID_REQUEST,
                "a service has no setting \"%s\", only description, url, allow, tenants, header, "
                "secret_file and secret_env. The server's own settings go before the first section",
                name);
}

/* Resolving */

static bool resolve_one(struct service *service, struct error *err)
{
    const char *missing = service->url == NULL        ? "url = https://HOST/PATH"
                          : service->allow_count == 0 ? "allow = METHOD /PATH"
                          : service->tenants == NULL  ? "tenants = NAME, ..."
                          : service->header == NULL   ? "header = Authorization: Bearer {secret}"
                                                      : NULL;
    if (missing != NULL)
        return fail(err, ERROR_INVALID_REQUEST, "it needs a line such as `%s`", missing);
    if ((service->secret_file == NULL) == (service->secret_env == NULL))
        return fail(err, ERROR_INVALID_REQUEST, "it needs either secret_file or secret_env");
    service->secret = service->secret_file != NULL ? secret_from_file(service->secret_file, err)
                                                   : secret_from_env(service->secret_env, err);
    return service->secret != NULL;
}

bool services_resolve(const char *ca_file, struct error *err)
{
    for (size_t i = 0; i < services.count; i++)
        if (!resolve_one(&services.of[i], err))
            return fail_within(err, "service %s", services.of[i].name);

    /* Only now, because two services may share a variable. */
    for (size_t i = 0; i < services.count; i++)
        if (services.of[i].secret_env != NULL)
            secret_erase_env(services.of[i].secret_env);

    if (services.count == 0 || ca_file == NULL)
        return true;
    int fd = open(ca_file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "ca_file: cannot read %s", ca_file);
    services.authorities = xasprintf("/proc/self/fd/%d", fd);
    return true;
}
