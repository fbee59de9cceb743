#include "server/egress/service_request.h"

#include <ctype.h>

#include "base/url.h"
#include "server/egress/service_path.h"

enum { HEADERS_MAX = 200 };

#define PLACEHOLDER "{secret}"

/* The names below are squashed. With these, upstream would serve another call than was matched. */
#define OVERRIDES                                                                                  \
    "httpmethod xhttpmethod xhttpmethodoverride xmethodoverride xoriginalmethod xoriginalurl "     \
    "xoriginaluri xrewriteurl xenvoyoriginalpath"

/* These would choose another site, or have an echo of the secret cut up or encoded. */
#define WITHHELD                                                                                   \
    "forwarded xhost xoriginalhost xhttphostoverride range ifrange requestrange acceptencoding "   \
    "acceptcharset"

/* These are for libcurl to write. */
#define FRAMING "contentlength transferencoding trailer expect"

/* Only its letters and digits, in lower case: servers read X-Api-Key and x_api_key as one. */
static char *squash(struct slice name)
{
    char *squashed = xcalloc(name.length + 1, 1);
    for (size_t from = 0, to = 0; from < name.length; from++)
        if (isalnum((unsigned char)name.data[from]))
            squashed[to++] = (char)tolower((unsigned char)name.data[from]);
    return squashed;
}

static bool is_among(const char *words, const char *name)
{
    return slice_has_word(slice_of(words), ' ', slice_of(name));
}

static bool is_withheld(struct slice name)
{
    OWNED_STRING squashed = squash(name);
    return proxy_head_is_hop(name) || is_among(WITHHELD " " FRAMING, squashed) ||
           strncmp(squashed, "xforwarded", strlen("xforwarded")) == 0;
}

static bool refuse_override(struct error *err)
{
    return fail(err, ERROR_INVALID_REQUEST,
                "a call to a service cannot override its method or its path");
}

bool service_request_check_header(const char *header, struct error *err)
{
    struct slice name = { header, 0 };
    while (isalnum((unsigned char)header[name.length]) ||
           slice_has(slice_of("-_"), header[name.length]))
        name.length++;
    const char *place = strstr(header, PLACEHOLDER);
    if (name.length == 0 || header[name.length] != ':' || place == NULL ||
        strstr(place + 1, PLACEHOLDER) != NULL)
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected a header with one " PLACEHOLDER
                    ", as in `Authorization: Bearer " PLACEHOLDER "`");
    return !is_withheld(name) || fail(err, ERROR_INVALID_REQUEST, "%.*s cannot carry a secret",
                                      (int)name.length, name.data);
}

struct slice service_request_name(const struct proxy_head *head)
{
    if (!slice_starts_with(head->path, SERVICE_PATH))
        return slice_of("");
    struct slice rest = slice_from(head->path, strlen(SERVICE_PATH));
    rest = slice_split(&rest, '?');
    struct slice name = slice_split(&rest, '/');
    return service_is_name(name) ? name : slice_of("");
}

static bool check_allowed(const struct service_request *request, const struct service *service,
                          struct error *err)
{
    struct slice path = buffer_slice(&request->path);
    OWNED_BUFFER rules = { 0 };
    for (size_t i = 0; i < service->allow_count; i++) {
        if (service_path_allowed(service->allow[i], slice_of(request->method), path))
            return true;
        buffer_printf(&rules, "%s%s", i > 0 ? "; " : "", service->allow[i]);
    }
    return fail(err, ERROR_FORBIDDEN, "the service %s does not allow %.20s %.100s, only %s",
                service->name, request->method, path.length > 0 ? path.data : "/",
                buffer_slice(&rules).data);
}

/* Frameworks take a method from `_method` or `$httpMethod`, and some split at semicolons. */
static bool check_query(struct slice query, struct error *err)
{
    OWNED_STRING text = xstrndup(query.data, query.length);
    for (char *rest = text, *pair; (pair = strsep(&rest, "&;")) != NULL;) {
        OWNED_STRING name = url_decode((struct slice){ pair, strcspn(pair, "=") }, true, err);
        if (name == NULL)
            return false;
        OWNED_STRING squashed = squash(slice_of(name));
        if (is_among(OVERRIDES, squashed) ||
            (strcmp(squashed, "method") == 0 && !isalpha((unsigned char)name[0])))
            return refuse_override(err);
    }
    return true;
}

static void write_url(struct service_request *request, const struct service *service,
                      struct slice query)
{
    struct error unused;
    OWNED_STRING authority = destination_format(&service->destination, PORT_HTTPS);
    struct slice base = slice_of(strchrnul(service->url + strlen("https://"), '/'));
    base.length -= request->path.length > 0 && base.length > 0 && base.data[base.length - 1] == '/';
    buffer_printf(&request->url, "https://%s", authority);
    (void)service_path_normalise(&request->url, base, &unused);
    buffer_add(&request->url, buffer_slice(&request->path));
    if (query.length > 0)
        buffer_puts(&request->url, "?");
    url_encode(&request->url, query, "!$&'()*+,;=:@/?%[]");
}

static bool write_headers(struct service_request *request, const struct service *service,
                          struct slice lines, struct error *err)
{
    OWNED_STRING own = squash((struct slice){ service->header, strcspn(service->header, ":") });
    struct slice name;
    struct slice value;
    for (unsigned count = 1; proxy_head_next(&lines, &name, &value); count++) {
        if (count > HEADERS_MAX)
            return fail(err, ERROR_INVALID_REQUEST, "a call can have only %d headers", HEADERS_MAX);
        OWNED_STRING squashed = squash(name);
        if (is_among(OVERRIDES, squashed))
            return refuse_override(err);
        request->expects_continue |= strcmp(squashed, "expect") == 0;
        if (!is_withheld(name) && strcmp(squashed, own) != 0 && value.length > 0)
            buffer_printf(&request->headers, "%.*s: %.*s\n", (int)name.length, name.data,
                          (int)value.length, value.data);
    }
    const char *place = strstr(service->header, PLACEHOLDER);
    buffer_printf(&request->headers, "Accept-Encoding: identity\n%.*s%s%s\n",
                  (int)(place - service->header), service->header, service->secret,
                  place + strlen(PLACEHOLDER));
    return true;
}

bool service_request_make(struct service_request *request, const struct service *service,
                          const struct proxy_head *head, struct error *err)
{
    *request = (struct service_request){ .method = xstrndup(head->method.data, head->method.length),
                                         .body_bytes = head->body_bytes };
    struct slice query = slice_from(head->path, strlen(SERVICE_PATH) + strlen(service->name));
    struct slice path = slice_split(&query, '?');
    if (!slice_is(head->version, "HTTP/1.1"))
        return fail(err, ERROR_INVALID_REQUEST, "a service is called in HTTP/1.1");

    /* A server that leaves it unread would take it for a second request. */
    if (head->body_bytes != 0 && is_among("GET HEAD", request->method))
        return fail(err, ERROR_INVALID_REQUEST, "a %s to a service cannot have a body",
                    request->method);
    if (!service_path_normalise(&request->path, path, err) ||
        !check_allowed(request, service, err) || !check_query(query, err))
        return false;
    write_url(request, service, query);
    return write_headers(request, service, head->headers, err);
}

void service_request_drop(struct service_request *request)
{
    free(request->method);
    buffer_drop(&request->path);
    buffer_drop(&request->url);
    buffer_drop(&request->headers);
}
