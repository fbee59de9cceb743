/* Sandboxes have no network and no cloud behind them. Asking for either is refused, not ignored. */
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

/* `denyOut` is not here: everything is denied already. */
static const struct feature of_network[] = {
    { "allowOut", "network access from a sandbox" },
    { "allow_internet_access", "network access from a sandbox" },
    { "dnsServers", "network access from a sandbox" },
    { "egressProxy", "network access from a sandbox" },
    { "rules", "network access from a sandbox" },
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

void offline_update_network(struct request *request, struct session *sandbox)
{
    struct error err;
    if (check(request->json, of_network, &err))
        reply_empty(request, 204);
    else
        reply_error(request, &err);
}
