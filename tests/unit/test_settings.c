#include "server/limits/limits.h"
#include "server/session/settings.h"
#include "tests/unit/test.h"

static struct error err;

/* `text` is JSON with ' for ". */
static bool apply(struct settings *settings, enum settings_source source, const char *text)
{
    OWNED_STRING json = xstrdup(text);
    for (char *at = json; (at = strchr(at, '\'')) != NULL;)
        *at = '"';
    OWNED_JSON object = fields_parse(slice_of(json), &err);
    ck_assert(object != NULL);
    return settings_apply(settings, object, source, &err);
}

static const struct {
    enum settings_source source;
    const char *good, *bad, *mention;
} pairs[] = {
    { SETTINGS_CREATE, "{'name':'a'}", "{'name':''}", "`name`" },
    { SETTINGS_CREATE, "{'env':{'A':'='}}", "{'env':{'A=':''}}", "`env`" },
    { SETTINGS_CREATE, "{'metadata':{'a':'1'}}", "{'metadata':{'a':1}}", "`metadata.a`" },
    { SETTINGS_CREATE, "{'limits':{'memory_mb':32}}", "{'limits':{'memory_mb':31}}", "memory_mb" },
    { SETTINGS_CREATE, "{'limits':{'cpus':16}}", "{'limits':{'cpus':16.1}}", "`limits.cpus`" },
    { SETTINGS_CREATE, "{'limits':{}}", "{'limits':{'gpus':1}}", "`limits.gpus`" },
    { SETTINGS_CREATE, "{'template':'default'}", "{'template':'r'}", "`template`" },
    { SETTINGS_PATCH, "{'idle_timeout_s':0.001}", "{'idle_timeout_s':0}", "`idle_timeout_s`" },
    { SETTINGS_PATCH, "{'metadata':{}}", "{'env':{}}", "unknown field `env`" },
};

TEST_EACH(a_bad_setting_is_refused_by_name, LENGTH(pairs))
{
    OWNED_SETTINGS settings = settings_default();
    ck_assert(apply(&settings, pairs[run].source, pairs[run].good));
    ck_assert(!apply(&settings, pairs[run].source, pairs[run].bad));
    assert_mentions(err.message, pairs[run].mention);
}

TEST(a_patch_merges_into_a_copy_and_null_removes)
{
    OWNED_SETTINGS old = settings_default();
    ck_assert(apply(&old, SETTINGS_CREATE,
                    "{'metadata':{'a':'1','b':'2'},'max_lifetime_s':5,'limits':{'cpus':1}}"));
    OWNED_SETTINGS new = settings_copy(&old);
    ck_assert(apply(&new, SETTINGS_PATCH,
                    "{'metadata':{'a':null},'max_lifetime_s':null,'limits':{'disk_mb':9}}"));
    ck_assert(json_object_size(new.metadata) == 1 && json_object_get(new.metadata, "b") != NULL);
    ck_assert(new.max_lifetime_s == 0 && new.limits.cpus == 1 && new.disk_mb == 9);
    ck_assert_uint_eq(json_object_size(old.metadata), 2);
}

TEST(stored_settings_survive_a_lowered_ceiling)
{
    OWNED_SETTINGS settings = settings_default();
    OWNED_JSON stored = settings_describe(&settings, true);
    limits.max_memory_mb = 64;
    ck_assert(settings_apply(&settings, stored, SETTINGS_STORED, &err));
    ck_assert(!settings_apply(&settings, stored, SETTINGS_CREATE, &err));
}

TEST_EACH(the_values_of_env_are_described_only_on_request, 2)
{
    OWNED_SETTINGS settings = settings_default();
    ck_assert(apply(&settings, SETTINGS_CREATE, "{'env':{'TOKEN':'canary'}}"));
    OWNED_JSON description = settings_describe(&settings, run == 1);
    OWNED_STRING text = json_dumps(description, 0);
    assert_mentions(text, "TOKEN");
    ck_assert((strstr(text, "canary") != NULL) == (run == 1));
}

/* As for a fork, which starts from its parent's. */
TEST(outside_a_patch_null_removes_no_lifetime)
{
    OWNED_SETTINGS settings = settings_default();
    ck_assert(apply(&settings, SETTINGS_CREATE, "{'max_lifetime_s':5}"));
    ck_assert(apply(&settings, SETTINGS_CREATE, "{'max_lifetime_s':null}"));
    ck_assert(settings.max_lifetime_s == 5);
}
