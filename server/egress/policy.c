#include "server/egress/policy.h"

#include <nettle/base64.h>

#include "base/url.h"

struct pin {
    struct destination name;
    struct in6_addr address;
};

static struct {
    const char *written;
    struct buffer rules, ranges, pins, direct; /* Arrays of rules, ranges, pins and rules. */
    struct upstream upstream;
} policy = { .written = "" };

// NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot have them
#define for_each_in(item, type, array)                                                             \
    for (const type *item = (const void *)buffer_slice(&(array)).data;                             \
         (const char *)item < buffer_slice(&(array)).data + (array).length; item++)
// NOLINTEND(bugprone-macro-parentheses)

static bool add_rule(struct buffer *array, struct slice text, struct error *err)
{
    struct rule rule;
    if (!rule_parse(&rule, text, err))
        return false;
    buffer_append(array, &rule, sizeof rule);
    return true;
}

static bool add_range(struct buffer *array, struct slice text, struct error *err)
{
    struct address_range range;
    if (!address_range_parse(&range, text))
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected an address, or a range such as 10.1.0.0/16");
    buffer_append(array, &range, sizeof range);
    return true;
}

static bool add_pin(struct buffer *array, struct slice text, struct error *err)
{
    struct pin pin;
    struct slice name = slice_split(&text, '=');
    OWNED_STRING address = xstrndup(text.data, text.length);
    if (!destination_parse(&pin.name, name, err))
        return false;
    if (pin.name.port != 0 || pin.name.is_address || !address_parse(&pin.address, address))
        return fail(err, ERROR_INVALID_REQUEST, "expected NAME=ADDRESS");
    buffer_append(array, &pin, sizeof pin);
    return true;
}

static bool read_list(const char *name, const char *list, struct buffer *array,
                      bool (*add)(struct buffer *, struct slice, struct error *), struct error *err)
{
    buffer_drop(array);
    for (struct slice rest = slice_of(list != NULL ? list : ""), item;
         slice_next_item(&rest, LIST_SEPARATORS, &item);)
        if (!add(array, item, err))
            return fail_within(err, "%s: \"%.*s\"", name, (int)item.length, item.data);
    return true;
}

/* No message quotes it, since it may hold a password. */
static bool read_upstream(const char *url, struct error *err)
{
    static const char scheme[] = "http://";
    if (strncmp(url, scheme, strlen(scheme)) != 0)
        return fail(err, ERROR_INVALID_REQUEST, "expected http://[USER:PASSWORD@]HOST:PORT");
    const char *authority = url + strlen(scheme);
    const char *at = strrchr(authority, '@');
    struct slice host = slice_of(at != NULL ? at + 1 : authority);
    host.length -= host.length > 0 && host.data[host.length - 1] == '/';
    OWNED_STRING user = url_decode(
        (struct slice){ authority, at != NULL ? (size_t)(at - authority) : 0 }, false, err);
    if (user == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "in the user and the password, write %% as %%25");
    if (!destination_parse(&policy.upstream.where, host, err))
        return false;
    if (policy.upstream.where.port == 0)
        policy.upstream.where.port = 80;

    OWNED_STRING encoded = xcalloc(BASE64_ENCODE_RAW_LENGTH(strlen(user)) + 1, 1);
    base64_encode_raw(encoded, strlen(user), (const uint8_t *)user);
    policy.upstream.authorization =
        at != NULL ? xasprintf("Proxy-Authorization: Basic %s\r\n", encoded) : xstrdup("");
    return true;
}

bool policy_configure(const struct policy_options *options, struct error *err)
{
    policy.written = options->allow_network != NULL ? options->allow_network : "";
    free(string_take(&policy.upstream.authorization));
    return read_list("allow_network", options->allow_network, &policy.rules, add_rule, err) &&
           read_list("allow_addresses", options->allow_addresses, &policy.ranges, add_range, err) &&
           read_list("pin_hosts", options->pin_hosts, &policy.pins, add_pin, err) &&
           read_list("no_proxy", options->no_proxy, &policy.direct, add_rule, err) &&
           (options->upstream_proxy == NULL || read_upstream(options->upstream_proxy, err) ||
            fail_within(err, "upstream_proxy"));
}

const char *policy_rules(void)
{
    return policy.written;
}

static bool is_covered(const struct buffer *rules, const struct rule *inner)
{
    for_each_in (rule, struct rule, *rules)
        if (rule_covers(rule, inner))
            return true;
    return false;
}

bool policy_covers(const struct rule *rule)
{
    return is_covered(&policy.rules, rule);
}

char *policy_rule_for(const struct destination *destination)
{
    struct rule host = { .base = *destination };
    host.base.port = 0;
    bool needs_port =
        policy_covers(&(struct rule){ .base = *destination }) && !policy_covers(&host);
    return needs_port ? destination_format(destination, 0) : destination_rule(destination);
}

const struct in6_addr *policy_pin(const char *host)
{
    for_each_in (pin, struct pin, policy.pins)
        if (strcmp(pin->name.host, host) == 0)
            return &pin->address;
    return NULL;
}

bool policy_allows_address(const struct in6_addr *address, bool is_own)
{
    for_each_in (range, struct address_range, policy.ranges)
        if (address_range_has(range, address))
            return true;
    return !is_own && address_is_public(address);
}

/* Here a rule with no port is for every port, as it is in other programs' no_proxy. */
static bool is_direct(const struct destination *destination)
{
    struct rule host = { .base = *destination };
    host.base.port = 0;
    return policy_pin(destination->host) != NULL || is_covered(&policy.direct, &host) ||
           is_covered(&policy.direct, &(struct rule){ .base = *destination });
}

const struct upstream *policy_upstream(const struct destination *destination)
{
    return policy.upstream.authorization == NULL || is_direct(destination) ? NULL
                                                                           : &policy.upstream;
}
