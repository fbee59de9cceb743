/* Sandboxes have no open internet and no cloud. Asking for either is refused, not ignored. */
#include "server/e2b/control.h"

struct feature {
    const char *field, *what;
};

static const struct feature of_create[] = {
    { "mcp", "MCP gateways" },
    { "iam", "workload identities" },
    { "volumeMounts", "volumes" },
    { 0 },
};

static const struct feature of_network[] = {
    { "allow_internet_access", "opening the whole internet; name hosts in allow_out" },
    { "dnsServers", "DNS from a sandbox" },
    { "egressProxy", "a proxy for one sandbox" },
    { "rules", "rules that change requests" },
    { "httpsPorts", "exposed ports" },
    { "maskRequestHost", "exposed ports" },
    { 0 },
};

static bool asks_for_something(const json_t *value)
{
    return json_is_true(value) || json_string_length(value) > 0 || json_array_size(value) > 0 ||
           json_object_size(value) > 0;
}

static bool check(const json_t *object, const struct feature *features, struct error *err)
{
    for (const struct feature *feature = features; feature->field != NULL; feature++)
        if (asks_for_something(json_object_get(object, feature->field)))
            return fail(err, ERROR_UNSUPPORTED, "warmcell does not support %s (`%s`)",
                        feature->what, feature->field);
    return true;
}

/* Some SDKs put `allow_internet_access` in every create, so there alone it is passed over. */
bool offline_check_create(const struct fields *fields)
{
    json_t *network = NULL;
    return check(fields->object, of_create, fields->err) &&
           fields_object(fields, "network", &network) && check(network, of_network, fields->err);
}

bool offline_check_network(const json_t *config, struct error *err)
{
    return check(config, of_network, err);
}
