#include "server/http/headers.h"

#include <microhttpd.h>
#include <strings.h>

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
