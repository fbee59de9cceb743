/* Three lines: a Host header, an Origin header if any, and a public URL. */
#include <regex.h>

#include "server/http/origin.h"
#include "tests/fuzz/fuzz.h"

/* Wider than what is allowed, but with no room for a name that a stranger could register. */
static bool is_our_host(const char *host)
{
    static regex_t pattern;
    static bool compiled;
    compiled = compiled || regcomp(&pattern,
                                   "^(localhost|cells\\.example|other\\.example|"
                                   "[0-9]+(\\.[0-9]+){3}|\\[[0-9a-f:.]+])(:[0-9]*)?$",
                                   REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
    require(compiled);
    return regexec(&pattern, host, 0, NULL, 0) == 0;
}

static bool is_our_origin(const char *origin, const char *host)
{
    OWNED_STRING plain = xasprintf("http://%s", host);
    OWNED_STRING secure = xasprintf("https://%s", host);
    return strcasecmp(origin, plain) == 0 || strcasecmp(origin, secure) == 0 ||
           strcasecmp(origin, "https://cells.example") == 0;
}

static void fuzz(struct slice input)
{
    struct error err;
    OWNED_STRING text = xstrndup(input.data, input.length);
    char *rest = text;
    const char *host = strsep(&rest, "\n");
    const char *origin = strsep(&rest, "\n");

    if (rest != NULL && origin_configure(rest, rest, &err)) {
        OWNED_STRING base = origin_base_url("localhost");
        require(strncasecmp(base, "http", 4) == 0 && base[strlen(base) - 1] != '/');
        require(strpbrk(base, "?# \r\n") == NULL);
        origin_check(host, origin, &err);
    }
    require(origin_configure("https://cells.example/base", "other.example", &err));
    if (origin_check(host, origin, &err))
        require(is_our_host(host) && (origin == NULL || is_our_origin(origin, host)));
}
