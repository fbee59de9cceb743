/* Names, rules and addresses, as pure functions: nothing here is looked up or connected to. */
#include "server/egress/policy.h"
#include "tests/unit/test.h"

static const char *const names[][2] = {
    { "Data.TEST.", "data.test" },
    { "a_b-c.test:65535", "a_b-c.test:65535" },
    { "1a.test", "1a.test" },
    { "192.0.2.1:80", "192.0.2.1:80" },
    { "[2001:DB8:0::1]:443", "[2001:db8::1]:443" },
    { "", NULL },
    { ".", NULL },
    { ".test", NULL },
    { "a..test", NULL },
    { "a.test..", NULL },
    { "a.test:", NULL },
    { "a.test:0", NULL },
    { "a.test:65616", NULL },
    { "a.test:4294967376", NULL },
    { "a.test:+80", NULL },
    { "a.test:80:80", NULL },
    { "user@a.test", NULL },
    { "a.test#b.test", NULL },
    { "a.test\\b.test", NULL },
    { "a%2etest", NULL },
    { "a .test", NULL },
    { "a。test", NULL },
    { "http://a.test", NULL },
    { "3221225985", NULL },
    { "0xc0.0.2.1", NULL },
    { "0300.0.2.1", NULL },
    { "192.0.513", NULL },
    { "2001:db8::1", NULL },
    { "[a.test]", NULL },
    { "[fe80::1%lo]", NULL },
};

TEST_EACH(a_name_has_one_form_or_is_refused, LENGTH(names))
{
    struct error err;
    struct destination destination;
    OWNED_STRING form = destination_parse(&destination, slice_of(names[run][0]), &err)
                            ? destination_format(&destination, 0)
                            : NULL;
    ck_assert_pstr_eq(form, names[run][1]);
}

TEST_EACH(a_name_has_no_nul_and_a_bounded_length, 2)
{
    struct error err;
    struct destination destination;
    OWNED_BUFFER label = { 0 };
    OWNED_BUFFER name = { 0 };
    put_repeated(&label, 'a', 63 + (size_t)run);
    for (int i = 0; i < 126; i++)
        buffer_puts(&name, "a.");
    put_repeated(&name, 'a', 1 + (size_t)run);
    ck_assert(destination_parse(&destination, buffer_slice(&label), &err) == (run == 0));
    ck_assert(destination_parse(&destination, buffer_slice(&name), &err) == (run == 0));
    ck_assert(!destination_parse(&destination, BYTES("a.test\0.b.test"), &err));
}

static struct rule rule_of(const char *text)
{
    struct error err;
    struct rule rule;
    ck_assert_msg(rule_parse(&rule, slice_of(text), &err), "%s: %s", text, err.message);
    return rule;
}

static const struct {
    const char *rule, *inner;
    bool covers;
} coverings[] = {
    { "a.test", "A.test.:443", true },
    { "a.test", "a.test:80", true },
    { "a.test", "a.test:22", false },
    { "a.test:22", "a.test:22", true },
    { "a.test:443", "a.test", false },
    { "a.test", "b.a.test", false },
    { "a.test", "*.a.test", false },
    { "a.test", "*", false },
    { "*.a.test", "c.b.a.test:443", true },
    { "*.a.test", "*.a.test", true },
    { "*.a.test", "*.b.a.test", true },
    { "*.a.test", "a.test", false },
    { "*.a.test", "ba.test", false },
    { "*.a.test", "b.a.test.other", false },
    { "*.a.test", "*.test", false },
    { "*.a.test", "*", false },
    { "*", "*.test", true },
    { "*", "192.0.2.1:443", true },
    { "*", "a.test:22", false },
    { "*:22", "a.test:22", true },
};

TEST_EACH(a_rule_covers_whole_labels_and_its_own_ports, LENGTH(coverings))
{
    struct rule rule = rule_of(coverings[run].rule);
    struct rule inner = rule_of(coverings[run].inner);
    ck_assert(rule_covers(&rule, &inner) == coverings[run].covers);
}

static const char *const bad_rules[] = { "", "*.", "**", "*a.test", "a.*", "*.*", "*.192.0.2.1" };

TEST_EACH(a_star_stands_only_at_the_front, LENGTH(bad_rules))
{
    struct error err;
    struct rule rule;
    ck_assert(!rule_parse(&rule, slice_of(bad_rules[run]), &err));
}

static struct in6_addr address_of(struct slice text)
{
    struct in6_addr address;
    OWNED_STRING copy = xstrndup(text.data, text.length);
    ck_assert_msg(address_parse(&address, copy), "%s", copy);
    return address;
}

TEST_EACH(only_the_internets_addresses_are_public, 2)
{
    static const char *const addresses[] = {
        ("0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.1.2.3 169.254.0.1 172.16.0.0 "
         "172.31.255.255 192.0.0.8 192.168.0.1 198.19.255.255 224.0.0.1 255.255.255.255 :: ::1 "
         "::11.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2002:a00:1:: fc00::1 "
         "fd00::1 fe80::1 fec0::1 ff02::1"),
        ("9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.255.0.0 172.15.255.255 "
         "172.32.0.0 192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 "
         "2001:200::1 2600::1"),
    };
    for (struct slice rest = slice_of(addresses[run]); rest.length > 0;) {
        struct slice text = slice_split(&rest, ' ');
        struct in6_addr address = address_of(text);
        ck_assert_msg(address_is_public(&address) == run, "%.*s", (int)text.length, text.data);
    }
}

static void configure(const struct policy_options *options)
{
    struct error err;
    ck_assert_msg(policy_configure(options, &err), "%s", err.message);
}

static bool allows(const char *text, bool is_own)
{
    struct in6_addr address = address_of(slice_of(text));
    return policy_allows_address(&address, is_own);
}

TEST(private_addresses_and_the_machines_own_must_be_named)
{
    configure(&(struct policy_options){ .allow_addresses = "10.1.0.0/17, fd00::/8,11.0.0.1" });
    ck_assert(allows("10.1.127.255", false) && !allows("10.1.128.0", false));
    ck_assert(allows("fd12::1", false) && !allows("fc00::1", false));
    ck_assert(allows("11.0.0.1", true) && allows("11.0.0.2", false) && !allows("11.0.0.2", true));
}

TEST(an_empty_list_allows_nothing)
{
    struct rule rule = rule_of("a.test:443");
    configure(&(struct policy_options){ .allow_network = "a.test" });
    ck_assert(policy_covers(&rule));
    configure(&(struct policy_options){ .allow_network = " , " });
    ck_assert(!policy_covers(&rule));
}

TEST(what_is_to_be_asked_for_can_be_granted)
{
    configure(&(struct policy_options){ .allow_network = "a.test,b.test:443" });
    const struct rule wanted[] = { rule_of("a.test:443"), rule_of("b.test:443") };
    OWNED_STRING usual = policy_rule_for(&wanted[0].base);
    OWNED_STRING narrow = policy_rule_for(&wanted[1].base);
    ck_assert_str_eq(usual, "a.test");
    ck_assert_str_eq(narrow, "b.test:443");
}

static bool goes_upstream(const char *text)
{
    struct rule rule = rule_of(text);
    return policy_upstream(&rule.base) != NULL;
}

TEST(pins_and_no_proxy_go_round_the_upstream_proxy)
{
    configure(&(struct policy_options){ .upstream_proxy = "http://proxy.test:3128/",
                                        .no_proxy = "*.a.test,b.test:81",
                                        .pin_hosts = "c.test=192.0.2.1" });
    ck_assert(!goes_upstream("x.a.test:8443") && goes_upstream("a.test:443"));
    ck_assert(!goes_upstream("b.test:81") && goes_upstream("b.test:80"));
    ck_assert(!goes_upstream("c.test:443"));
}

static const struct {
    struct policy_options options;
    const char *says;
} mistakes[] = {
    { { .allow_network = "a.test,https://b.test" }, "allow_network: \"https://b.test\"" },
    { { .allow_addresses = "10.0.0.0/33" }, "allow_addresses" },
    { { .allow_addresses = "10.0.0.0/" }, "allow_addresses" },
    { { .pin_hosts = "a.test" }, "NAME=ADDRESS" },
    { { .upstream_proxy = "https://me:hunter2@proxy.test" }, "expected http://" },
    { { .upstream_proxy = "http://me:hunter2%@proxy.test" }, "%25" },
    { { .upstream_proxy = "http://me:hunter2" }, "port" },
};

TEST_EACH(an_operators_mistake_is_named_without_the_password, LENGTH(mistakes))
{
    struct error err;
    ck_assert(!policy_configure(&mistakes[run].options, &err));
    assert_mentions(err.message, mistakes[run].says);
    ck_assert_ptr_null(strstr(err.message, "hunter2"));
}
