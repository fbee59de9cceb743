#include "server/session/settings.h"

#include <math.h>
#include <sched.h>
#include <strings.h>

#include "sandbox/wire.h"
#include "server/egress/policy.h"
#include "server/limits/limits.h"
#include "server/session/grants.h"

enum { NAME_MAX_BYTES = 256, RULES_MAX = 256 };

/* Far above any ceiling that can be set, and safe in every calculation. */
#define UNBOUNDED 1e9

void settings_drop(struct settings *settings)
{
    free(settings->name);
    json_decref(settings->env);
    json_decref(settings->metadata);
    json_decref(settings->allowed);
    json_decref(settings->services);
    *settings = (struct settings){ 0 };
}

struct settings settings_default(void)
{
    return (struct settings){
        .template = TEMPLATE_DEFAULT,
        .env = json_object(),
        .metadata = json_object(),
        .allowed = json_array(),
        .services = json_array(),
        .recovers = true,
        .idle_timeout_s = limits.idle_timeout_s,
        .limits = { limits.memory_mb, limits.cpus, limits.processes },
        .disk_mb = limits.disk_mb,
    };
}

struct settings settings_copy(const struct settings *settings)
{
    struct settings copy = *settings;
    copy.name = settings->name != NULL ? xstrdup(settings->name) : NULL;
    copy.env = json_copy(settings->env);
    copy.metadata = json_copy(settings->metadata);
    json_incref(copy.allowed);
    json_incref(copy.services);
    return copy;
}

bool settings_check_env(json_t *env, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (name[0] == '\0' || strchr(name, '=') != NULL)
            return fail(err, ERROR_INVALID_REQUEST,
                        "`env` cannot have the name \"%.100s\": it is empty or holds \"=\"", name);
        if (strncmp(name, SERVICE_VARIABLE, strlen(SERVICE_VARIABLE)) == 0)
            return fail(err, ERROR_INVALID_REQUEST,
                        "`env` cannot have the name \"%.100s\": `network.services` sets those",
                        name);
    }
    return fields_check_map(env, "env", limits.max_env_entries, limits.max_env_bytes, err);
}

void settings_put_env(struct buffer *fields, json_t *env)
{
    OWNED_BUFFER pairs = { 0 };
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        wire_put_bytes(&pairs, slice_of(name));
        wire_put_bytes(&pairs, slice_of(json_string_value(value)));
    }
    wire_put_bytes(fields, buffer_slice(&pairs));
}

void settings_put_process(struct buffer *fields, const struct settings *settings, json_t *env)
{
    cpu_set_t usable;
    int host_cpus =
        sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : CPU_SETSIZE;
    wire_put_number(fields, (uint64_t)fmin(ceil(settings->limits.cpus), host_cpus));
    wire_put_number(fields, (uint64_t)mb_to_bytes(settings->disk_mb));
    json_t *all = grants_add_to_env(settings->services, env);
    settings_put_env(fields, all);
    json_decref(all);
}

static bool merge(const struct fields *fields, const char *name, json_t *into)
{
    json_t *changes = NULL;
    const char *key;
    json_t *value;
    if (!fields_object(fields, name, &changes))
        return false;
    json_object_foreach (changes, key, value) {
        if (json_is_null(value))
            json_object_del(into, key);
        else
            json_object_set(into, key, value);
    }
    return true;
}

static bool apply_name(struct settings *settings, const struct fields *fields)
{
    const char *name = NULL;
    if (!fields_text(fields, "name", &name))
        return false;
    if (name == NULL)
        return true;
    if (name[0] == '\0' || strlen(name) > NAME_MAX_BYTES)
        return fail(fields->err, ERROR_INVALID_REQUEST, "`name` must have 1 to %d bytes",
                    NAME_MAX_BYTES);
    free(settings->name);
    settings->name = xstrdup(name);
    return true;
}

static bool apply_limits(struct settings *settings, const struct fields *outer, bool bounded)
{
    struct fields fields = { NULL, "limits.", outer->err };
    struct sandbox_limits *own = &settings->limits;
    const int64_t any = (int64_t)UNBOUNDED;
    return fields_object(outer, "limits", &fields.object) &&
           fields_only(&fields, "memory_mb cpus processes disk_mb") &&
           fields_whole(&fields, "memory_mb", LEAST_MEMORY_MB, bounded ? limits.max_memory_mb : any,
                        &own->memory_mb) &&
           fields_number(&fields, "cpus", LEAST_CPUS, bounded ? limits.max_cpus : UNBOUNDED,
                         &own->cpus) &&
           fields_whole(&fields, "processes", LEAST_PROCESSES, bounded ? limits.max_processes : any,
                        &own->processes) &&
           fields_whole(&fields, "disk_mb", 1, bounded ? limits.max_disk_mb : any,
                        &settings->disk_mb);
}

static bool apply_on_idle(struct settings *settings, const struct fields *fields)
{
    const char *choice = settings->disposable ? "delete" : "pause";
    if (!fields_text(fields, "on_idle", &choice))
        return false;
    settings->disposable = strcmp(choice, "delete") == 0;
    return settings->disposable || strcmp(choice, "pause") == 0 ||
           fail(fields->err, ERROR_INVALID_REQUEST, "`on_idle` must be \"pause\" or \"delete\"");
}

static bool apply_template(struct settings *settings, const struct fields *fields, bool bounded)
{
    const char *name = NULL;
    if (!fields_text(fields, "template", &name))
        return false;
    if (name == NULL)
        return true;
    snprintf(settings->template, sizeof settings->template, "%s", name);
    return !bounded || templates_find(name) != NULL ||
           fail(fields->err, ERROR_INVALID_REQUEST,
                "`template`: this server has none named \"%.100s\"; GET /v1/templates lists them",
                name);
}

static bool check_rule(const json_t *written, bool bounded, struct error *err)
{
    struct rule rule;
    if (!json_is_string(written))
        return fail(err, ERROR_INVALID_REQUEST, "each entry must be a string");
    const char *text = json_string_value(written);
    if (!rule_parse(&rule, fields_bytes(written), err))
        return fail_within(err, "\"%.100s\"", text);
    if (!bounded || policy_covers(&rule))
        return true;
    return fail(
        err, ERROR_INVALID_REQUEST,
        "\"%.100s\" is not within what the operator allows (allow_network), which is %.200s", text,
        policy_rules()[0] != '\0' ? policy_rules() : "nothing");
}

static bool is_among(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(value) &&
            strcasecmp(json_string_value(json_array_get(array, i)), json_string_value(value)) == 0)
            return true;
    return false;
}

static bool apply_services(struct settings *settings, const struct fields *network)
{
    json_t *names = fields_given(network->object, "services");
    if (names == NULL)
        return true;
    if (!grants_check_form(names, network->err))
        return false;
    json_decref(settings->services);
    settings->services = json_copy(names);
    return true;
}

/* Leaves *out alone if the field is not given. */
static bool read_rules(const struct settings *settings, const struct fields *network,
                       const char *name, bool bounded, json_t **out)
{
    json_t *rules = fields_given(network->object, name);
    if (rules == NULL)
        return true;
    if (!json_is_array(rules) || json_array_size(rules) > RULES_MAX)
        return fail(network->err, ERROR_INVALID_REQUEST,
                    "`network.%s` must be a list of at most %d hosts", name, RULES_MAX);

    /* One that the operator has since withdrawn allows nothing, and must not block an addition. */
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        if (!check_rule(rule, bounded && !is_among(settings->allowed, rule), network->err))
            return fail_within(network->err, "`network.%s`", name);
    }
    *out = rules;
    return true;
}

/* `add` and `remove` let two clients change the list at once, and neither undo the other. */
static bool apply_hosts(struct settings *settings, const struct fields *network, bool bounded)
{
    json_t *base = settings->allowed;
    json_t *added = NULL;
    json_t *removed = NULL;
    if (!read_rules(settings, network, "allow", bounded, &base) ||
        !read_rules(settings, network, "add", bounded, &added) ||
        !read_rules(settings, network, "remove", false, &removed))
        return false;

    json_t *allowed = json_copy(base);
    for (size_t i = 0; i < json_array_size(added); i++)
        if (!is_among(allowed, json_array_get(added, i)))
            json_array_append(allowed, json_array_get(added, i));
    for (size_t i = json_array_size(allowed); i-- > 0;)
        if (is_among(removed, json_array_get(allowed, i)))
            json_array_remove(allowed, i);
    json_decref(settings->allowed);
    settings->allowed = allowed;
    return json_array_size(allowed) <= RULES_MAX ||
           fail(network->err, ERROR_INVALID_REQUEST,
                "`network.add`: a session may have %d hosts; remove some first", RULES_MAX);
}

static bool apply_network(struct settings *settings, const struct fields *fields, bool bounded)
{
    struct fields network = { NULL, "network.", fields->err };
    return fields_object(fields, "network", &network.object) &&
           fields_only(&network, "allow add remove services") &&
           apply_services(settings, &network) && apply_hosts(settings, &network, bounded);
}

bool settings_apply(struct settings *settings, json_t *object, enum settings_source source,
                    struct error *err)
{
#define CHANGEABLE "metadata idle_timeout_s on_idle max_lifetime_s network limits"
    const struct fields fields = { object, "", err };
    bool bounded = source != SETTINGS_STORED;
    if (source != SETTINGS_CREATE && json_is_null(json_object_get(object, "max_lifetime_s")))
        settings->max_lifetime_s = 0;

    return fields_only(&fields, source == SETTINGS_PATCH
                                    ? CHANGEABLE
                                    : "name template env recover_variables " CHANGEABLE) &&
           apply_network(settings, &fields, bounded) && apply_name(settings, &fields) &&
           apply_template(settings, &fields, bounded) && apply_on_idle(settings, &fields) &&
           fields_flag(&fields, "recover_variables", &settings->recovers) &&
           apply_limits(settings, &fields, bounded) &&
           fields_number(&fields, "idle_timeout_s", LEAST_SECONDS,
                         bounded ? limits.max_idle_timeout_s : UNBOUNDED,
                         &settings->idle_timeout_s) &&
           fields_number(&fields, "max_lifetime_s", LEAST_SECONDS, UNBOUNDED,
                         &settings->max_lifetime_s) &&
           merge(&fields, "env", settings->env) && merge(&fields, "metadata", settings->metadata) &&
           (!bounded || (settings_check_env(settings->env, err) &&
                         fields_check_map(settings->metadata, "metadata", limits.max_metadata_keys,
                                          limits.max_metadata_bytes, err)));
}

json_t *settings_describe(const struct settings *settings, bool secrets)
{
    // clang-format off
    return json_pack("{s:s?, s:s, s:o, s:O, s:b, s:o, s:s, s:o, s:{s:O, s:O}, s:{s:I, s:o, s:I, s:I}}",
        "name", settings->name,
        "template", settings->template,
        "env", secrets ? json_incref(settings->env) : fields_names(settings->env),
        "metadata", settings->metadata,
        "recover_variables", settings->recovers,
        "idle_timeout_s", fields_plain_number(settings->idle_timeout_s),
        "on_idle", settings->disposable ? "delete" : "pause",
        "max_lifetime_s", settings->max_lifetime_s > 0 ? fields_plain_number(settings->max_lifetime_s) : json_null(),
        "network", "allow", settings->allowed, "services", settings->services,
        "limits",
            "memory_mb", (json_int_t)settings->limits.memory_mb,
            "cpus", fields_plain_number(settings->limits.cpus),
            "processes", (json_int_t)settings->limits.processes,
            "disk_mb", (json_int_t)settings->disk_mb);
    // clang-format on
}
