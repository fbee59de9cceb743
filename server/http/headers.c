#include "server/http/headers.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <strings.h>

#include "server/limits/limits.h"

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool request_header_has(const struct request *request, const char *name, const char *word)
{
    const char *value = request_header(request, name);
    return value != NULL && strcasestr(value, word) != NULL;
}

bool request_has_type(const struct request *request, const char *type)
{
    const char *given = request_header(request, "Content-Type");
    return given != NULL && slice_is_word((struct slice){ given, strcspn(given, "; \t") }, type);
}

struct search {
    const char *prefix;
    header_visitor *visit;
    void *context;
};

static enum MHD_Result on_header(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    const struct search *search = context;
    size_t length = strlen(search->prefix);
    if (strncasecmp(name, search->prefix, length) == 0)
        search->visit(name + length, value != NULL ? value : "", search->context);
    return MHD_YES;
}

void headers_with_prefix(const struct request *request, const char *prefix, header_visitor *visit,
                         void *context)
{
    struct search search = { prefix, visit, context };
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, on_header, &search);
}

/* Those of which a second could be read one way by a proxy and another way by us. */
enum { SINGULAR_COUNT = 5 };
static const char *const singular_headers[SINGULAR_COUNT] = {
    "Host", "Content-Length", "Transfer-Encoding", "Authorization", "Origin",
};

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    unsigned *counts = context;
    for (size_t i = 0; i < SINGULAR_COUNT; i++)
        if (strncasecmp(name, singular_headers[i], strlen(singular_headers[i])) == 0) {
            char next = name[strlen(singular_headers[i])];
            counts[i] += next == '\0' ? 1 : next == ' ' || next == '\t' ? 2 : 0;
        }
    return MHD_YES;
}

bool headers_check_framing(struct request *request, struct error *err)
{
    size_t size =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;
    if (size > (size_t)limits.max_header_bytes)
        return fail(err, ERROR_HEADERS_TOO_LARGE,
                    "the headers are %zu bytes, but the limit is %" PRId64 " (max_header_bytes)",
                    size, limits.max_header_bytes);

    unsigned counts[SINGULAR_COUNT] = { 0 };
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, count_header, counts);
    for (size_t i = 0; i < SINGULAR_COUNT; i++)
        if (counts[i] > 1)
            return fail(err, ERROR_INVALID_REQUEST, "the %s header is repeated or malformed",
                        singular_headers[i]);

    const char *length = request_header(request, "Content-Length");
    const char *encoding = request_header(request, "Transfer-Encoding");
    if (encoding != NULL && (length != NULL || strcasecmp(encoding, "chunked") != 0))
        return fail(err, ERROR_INVALID_REQUEST,
                    "Transfer-Encoding may only be chunked, and only without Content-Length");
    if (length != NULL &&
        (length[0] == '\0' || strlen(length) > 18 || length[strspn(length, "0123456789")] != '\0'))
        return fail(err, ERROR_INVALID_REQUEST, "Content-Length is not a usable number");
    request->content_length = encoding != NULL ? -1
                              : length != NULL ? strtoll(length, NULL, 10)
                                               : 0;
    return true;
}
