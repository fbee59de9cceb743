#include "server/http/origin.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/url.h"

static struct {
    struct slice url, origin, host; /* Of the public URL. Empty if there is none. */
    const char *allow_hosts;
} own;

static bool same_name(struct slice a, struct slice b)
{
    return a.length == b.length && a.length > 0 && strncasecmp(a.data, b.data, a.length) == 0;
}

/* What follows "http://" or "https://", or NULL. */
static const char *after_scheme(const char *url)
{
    if (strncasecmp(url, "http://", 7) == 0)
        return url + 7;
    return strncasecmp(url, "https://", 8) == 0 ? url + 8 : NULL;
}

bool origin_configure(const char *public_url, const char *allow_hosts, struct error *err)
{
    own.allow_hosts = allow_hosts != NULL ? allow_hosts : "";
    own.url = own.origin = own.host = slice_of("");
    if (public_url == NULL)
        return true;

    const char *authority = after_scheme(public_url);
    if (authority == NULL || strpbrk(authority, "?# \t\r\n") != NULL ||
        !url_host_name((struct slice){ authority, strcspn(authority, "/") }, &own.host))
        return fail(err, ERROR_INVALID_REQUEST,
                    "--public-url must look like https://cells.example.com, not \"%s\"",
                    public_url);
    own.origin =
        (struct slice){ public_url, (size_t)(authority - public_url) + strcspn(authority, "/") };
    own.url = slice_of(public_url);
    while (public_url[own.url.length - 1] == '/')
        own.url.length--;
    return true;
}

/* DNS rebinding needs a name that the attacker controls, so any address is safe. */
static bool host_allowed(struct slice name)
{
    OWNED_STRING text = xstrndup(name.data, name.length);
    struct in6_addr address;
    if (inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1 ||
        same_name(name, slice_of("localhost")) || same_name(name, own.host))
        return true;

    struct slice allowed;
    for (struct slice rest = slice_of(own.allow_hosts), item;
         slice_next_item(&rest, LIST_SEPARATORS, &item);)
        if (url_host_name(item, &allowed) && same_name(name, allowed))
            return true;
    return false;
}

bool origin_check(const char *host, const char *origin, struct error *err)
{
    struct slice name;
    if (host == NULL || !url_host_name(slice_of(host), &name))
        return fail(err, ERROR_INVALID_REQUEST, "the request needs one well-formed Host header");
    if (!host_allowed(name))
        return fail(err, ERROR_HOST_NOT_ALLOWED,
                    "this server does not answer to the name \"%.100s\"; use its address, or start "
                    "it with --public-url or --allow-hosts",
                    host);

    const char *authority = origin != NULL ? after_scheme(origin) : NULL;
    return origin == NULL || same_name(slice_of(origin), own.origin) ||
           (authority != NULL && strcasecmp(authority, host) == 0) ||
           fail(err, ERROR_ORIGIN_NOT_ALLOWED,
                "pages from \"%.100s\" may not call this server; only its own may", origin);
}

char *origin_base_url(const char *host)
{
    return own.url.length > 0 ? xstrndup(own.url.data, own.url.length)
                              : xasprintf("http://%s", host);
}
