#include "base/url.h"
#include "tests/unit/test.h"

static const char *const decodings[][2] = {
    { "a+b%20c", "a+b c" }, { "%2525", "%25" }, { "%e8%AA%9e", "語" }, { "%", NULL },
    { "a%4", NULL },        { "%4g", NULL },    { "a%00", NULL },
};

TEST_EACH(a_path_is_decoded_once_or_refused, LENGTH(decodings))
{
    struct error err;
    OWNED_STRING decoded = url_decode(slice_of(decodings[run][0]), false, &err);
    ck_assert_pstr_eq(decoded, decodings[run][1]);
}

TEST(encoding_leaves_only_unreserved_and_spared_characters)
{
    OWNED_BUFFER out = { 0 };
    url_encode(&out, slice_of("a-._~/ %+#?é"), "/");
    assert_holds(&out, "a-._~/%20%25%2B%23%3F%C3%A9");
}

TEST(a_query_is_split_before_it_is_decoded)
{
    struct error err;
    struct query query;
    ck_assert(query_parse(&query, slice_of("a=1+2%26b=3&&flag"), &err));
    ck_assert_pstr_eq(query_get(&query, "a"), "1 2&b=3");
    ck_assert_pstr_eq(query_get(&query, "flag"), "");
    ck_assert_ptr_null(query_get(&query, "b"));
    query_drop(&query);
}

TEST(a_name_given_twice_is_refused_however_it_is_spelled)
{
    struct error err;
    struct query query;
    ck_assert(!query_parse(&query, slice_of("a=1&%61=2"), &err));
    assert_mentions(err.message, "twice");
    query_drop(&query);
}

TEST_EACH(a_query_has_at_most_128_parameters, 2)
{
    struct error err;
    struct query query;
    OWNED_BUFFER text = { 0 };
    for (int i = 0; i < 128 + run; i++)
        buffer_printf(&text, "p%d&", i);
    ck_assert(query_parse(&query, buffer_slice(&text), &err) == (run == 0));
    query_drop(&query);
}

static const char *const hosts[][2] = {
    { "a.example", "a.example" },
    { "a.example:65535", "a.example" },
    { "[::1]:80", "::1" },
    { "", NULL },
    { ":80", NULL },
    { "[::1", NULL },
    { "::1", NULL },
    { "a:123456", NULL },
    { "a:8x", NULL },
    { "user@a", NULL },
    { "a/b", NULL },
    { "a b", NULL },
};

TEST_EACH(a_host_gives_its_name_only_if_well_formed, LENGTH(hosts))
{
    struct slice name;
    ck_assert(url_host_name(slice_of(hosts[run][0]), &name) == (hosts[run][1] != NULL));
    ck_assert(hosts[run][1] == NULL || slice_is(name, hosts[run][1]));
}
