/* A create's body, and after a line break a patch's. */
#include "server/session/settings.h"
#include "tests/fuzz/fuzz.h"

static void check_accepted(const struct settings *settings)
{
    const struct sandbox_limits *own = &settings->limits;
    require(own->memory_mb >= LEAST_MEMORY_MB && own->memory_mb <= limits.max_memory_mb);
    require(own->cpus >= LEAST_CPUS && own->cpus <= limits.max_cpus);
    require(own->processes >= LEAST_PROCESSES && own->processes <= limits.max_processes);
    require(settings->disk_mb >= 1 && settings->disk_mb <= limits.max_disk_mb);
    require(seconds_to_ms(settings->idle_timeout_s) > 0);
    require(seconds_to_ms(settings->max_lifetime_s) >= 0);

    OWNED_BUFFER message = { 0 };
    settings_put_env(&message, settings->env);

    /* What the store would keep must load as the same settings. */
    struct error err;
    OWNED_JSON description = settings_describe(settings, true);
    OWNED_STRING text = json_dumps(description, JSON_COMPACT);
    require(text != NULL);
    OWNED_JSON stored = json_loads(text, 0, NULL);
    OWNED_SETTINGS loaded = settings_default();
    require(stored != NULL && settings_apply(&loaded, stored, SETTINGS_STORED, &err));
    OWNED_JSON again = settings_describe(&loaded, true);
    require(json_equal(description, again));
}

static bool apply(struct settings *settings, struct slice body, enum settings_source source)
{
    struct error err = { ERROR_INTERNAL, "" };
    OWNED_JSON object = fields_parse(body, &err);
    if (object != NULL && settings_apply(settings, object, source, &err)) {
        check_accepted(settings);
        return true;
    }
    require(err.kind != ERROR_INTERNAL && err.message[0] != '\0');
    return false;
}

static void fuzz(struct slice input)
{
    OWNED_SETTINGS settings = settings_default();
    if (apply(&settings, slice_split(&input, '\n'), SETTINGS_CREATE))
        apply(&settings, input, SETTINGS_PATCH);
}
