#include "server/http/origin.h"
#include "tests/unit/test.h"

#define ALLOWED ERROR_KIND_COUNT

static const struct {
    const char *host, *origin;
    enum error_kind outcome;
} requests[] = {
    { "127.0.0.1:8420", NULL, ALLOWED },
    { "[::1]:8420", "http://[::1]:8420", ALLOWED },
    { "LocalHost:1", "http://localhost:1", ALLOWED },
    { "cells.example", NULL, ALLOWED },
    { "two.example:80", NULL, ALLOWED },
    { "localhost", "https://cells.example", ALLOWED },
    { NULL, NULL, ERROR_INVALID_REQUEST },
    { "localhost@evil.example", NULL, ERROR_INVALID_REQUEST },
    { "localhost.evil.example", NULL, ERROR_HOST_NOT_ALLOWED },
    { "127.0.0.1.evil.example", NULL, ERROR_HOST_NOT_ALLOWED },
    { "example", NULL, ERROR_HOST_NOT_ALLOWED },
    { "evil.example", "http://evil.example", ERROR_HOST_NOT_ALLOWED },
    { "localhost:1", "http://localhost:2", ERROR_ORIGIN_NOT_ALLOWED },
    { "localhost", "null", ERROR_ORIGIN_NOT_ALLOWED },
    { "localhost", "", ERROR_ORIGIN_NOT_ALLOWED },
    { "localhost", "https://cells.example.evil.example", ERROR_ORIGIN_NOT_ALLOWED },
};

TEST_EACH(only_our_own_names_and_pages_are_let_in, LENGTH(requests))
{
    struct error err;
    ck_assert(origin_configure("https://cells.example/base/", "one.example, two.example:9", &err));
    bool allowed = origin_check(requests[run].host, requests[run].origin, &err);
    ck_assert_int_eq(allowed ? ALLOWED : err.kind, requests[run].outcome);
}

TEST(links_start_with_the_public_url_or_else_the_host)
{
    struct error err;
    ck_assert(origin_configure("https://cells.example/base//", NULL, &err));
    OWNED_STRING public = origin_base_url("localhost:1");
    ck_assert_str_eq(public, "https://cells.example/base");
    ck_assert(origin_configure(NULL, NULL, &err));
    OWNED_STRING own = origin_base_url("localhost:1");
    ck_assert_str_eq(own, "http://localhost:1");
}

static const char *const bad_urls[] = { "cells.example", "ftp://a", "https://", "https://a/?b" };

TEST_EACH(a_malformed_public_url_is_refused, LENGTH(bad_urls))
{
    struct error err;
    ck_assert(!origin_configure(bad_urls[run], NULL, &err));
    assert_mentions(err.message, "--public-url");
}
