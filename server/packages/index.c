#include "server/packages/index.h"

#include "base/url.h"
#include "server/json/fields.h"

static struct {
    json_t *terms; /* NULL if installs are off. */
    json_t *names; /* NULL if any is allowed. */
    struct rule *rules;
    size_t rule_count;
    bool needs_lock_file, builds, has_login;
} source;

static void add_rule(struct rule rule)
{
    source.rules = xreallocarray(source.rules, source.rule_count + 1, sizeof rule);
    source.rules[source.rule_count++] = rule;
}

static bool add_host(struct slice text, struct error *err)
{
    struct rule rule;
    if (!rule_parse(&rule, text, err))
        return false;
    add_rule(rule);
    return true;
}

static bool add_name(struct slice text, struct error *err)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    if (strspn(text.data, letters) < text.length)
        return fail(err, ERROR_INVALID_REQUEST, "give only a package's name, with no version");
    json_array_append_new(source.names, json_stringn(text.data, text.length));
    return true;
}

static bool read_list(const char *name, const char *list, bool (*add)(struct slice, struct error *),
                      struct error *err)
{
    for (struct slice rest = slice_of(list != NULL ? list : ""), item;
         slice_next_item(&rest, LIST_SEPARATORS, &item);)
        if (!add(item, err))
            return fail_within(err, "%s: \"%.*s\"", name, (int)item.length, item.data);
    return true;
}

static bool read_login(struct slice login, struct error *err)
{
    static const char *const parts[] = { "user", "password" };
    struct slice user = slice_split(&login, ':');
    for (size_t i = 0; i < LENGTH(parts); i++) {
        OWNED_STRING text = url_decode(i == 0 ? user : login, false, err);
        if (text == NULL || json_object_set_new(source.terms, parts[i], json_string(text)) < 0)
            return fail(err, ERROR_INVALID_REQUEST,
                        "in the user and the password, write %% as %%25");
    }
    source.has_login = true;
    return true;
}

/* No message quotes it, since it may hold a password. */
static bool read_url(const char *url, struct error *err)
{
    struct slice rest = slice_of(url);
    struct slice scheme = slice_split(&rest, ':');
    bool secure = slice_is(scheme, "https");
    if (!(secure || slice_is(scheme, "http")) || rest.length < 2 || memcmp(rest.data, "//", 2) != 0)
        return fail(err, ERROR_INVALID_REQUEST, "expected https://[USER:PASSWORD@]HOST/PATH");

    const char *host = rest.data + 2;
    const char *path = host + strcspn(host, "/");
    const char *at = memrchr(host, '@', (size_t)(path - host));
    if (strchr(path, '@') != NULL)
        return fail(err, ERROR_INVALID_REQUEST, "write / as %%2F in a password, and @ as %%40");
    if (at != NULL && !read_login((struct slice){ host, (size_t)(at - host) }, err))
        return false;
    host = at != NULL ? at + 1 : host;

    struct rule rule = { 0 };
    if (!destination_parse(&rule.base, (struct slice){ host, (size_t)(path - host) }, err))
        return false;
    if (rule.base.port == 0)
        rule.base.port = secure ? PORT_HTTPS : PORT_HTTP;
    add_rule(rule);
    json_t *plain = json_sprintf("%s://%s", secure ? "https" : "http", host);
    return json_object_set_new(source.terms, "url", plain) == 0 ||
           fail(err, ERROR_INVALID_REQUEST, "it is not UTF-8");
}

static bool read_policy(const char *policy, struct error *err)
{
    source.needs_lock_file = strcmp(policy, "locked") == 0;
    source.builds = strcmp(policy, "source") == 0;
    if (!source.needs_lock_file && !source.builds && strcmp(policy, "wheels") != 0)
        return fail(err, ERROR_INVALID_REQUEST, "expected wheels, locked or source");
    return !source.builds || (source.names == NULL && !source.has_login) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`source` runs packages' own code, which could fetch any name and read the index's "
                "password; so it goes with neither allow_packages nor a login in package_index");
}

bool index_configure(const struct options *options, struct error *err)
{
    const char *policy = options->package_policy != NULL ? options->package_policy : "wheels";
    if (options->package_index == NULL)
        return true;
    source.terms = json_object();
    source.names = options->allow_packages != NULL ? json_array() : NULL;
    if (!read_url(options->package_index, err))
        return fail_within(err, "package_index");
    if (!read_list("package_hosts", options->package_hosts, add_host, err) ||
        !read_list("allow_packages", options->allow_packages, add_name, err))
        return false;
    if (!read_policy(policy, err))
        return fail_within(err, "package_policy");
    json_object_set_new(source.terms, "builds", json_boolean(source.builds));
    if (source.names != NULL)
        json_object_set(source.terms, "names", source.names);
    return true;
}

bool index_is_set(void)
{
    return source.terms != NULL;
}

bool index_check_install(bool has_lock_file, struct error *err)
{
    if (!index_is_set())
        return fail(err, ERROR_FORBIDDEN,
                    "this server installs no packages. Its operator can turn that on by naming an "
                    "index in package_index, or add the package to a template");
    return has_lock_file || !source.needs_lock_file ||
           fail(err, ERROR_FORBIDDEN,
                "this server installs only from a `lock_file` (package_policy); make one with `uv "
                "pip compile --generate-hashes`");
}

bool index_permits(const struct destination *destination, struct error *err)
{
    for (size_t i = 0; i < source.rule_count; i++)
        if (rule_covers(&source.rules[i], &(struct rule){ .base = *destination }))
            return true;
    OWNED_STRING rule = destination_rule(destination);
    return fail(
        err, ERROR_FORBIDDEN,
        "installs may not reach %s. If the index keeps its files there, ask the operator to "
        "add it to package_hosts",
        rule);
}

bool index_allows_builds(void)
{
    return source.builds;
}

json_t *index_terms(void)
{
    return source.terms;
}

json_t *index_describe(void)
{
    const char *policy = !index_is_set()          ? "off"
                         : source.needs_lock_file ? "locked"
                         : source.builds          ? "source"
                                                  : "wheels";
    return json_pack("{s:s, s:O?}", "policy", policy, "allow", source.names);
}
