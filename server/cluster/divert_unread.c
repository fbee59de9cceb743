/* Finding a request's node by a name, while its body waits. */
#include "server/cluster/forward.h"
#include "server/cluster/names.h"
#include "server/http/reply.h"

struct search {
    struct request *request; /* NULL once it has broken off. */
    char *name;
    struct lookup lookup;
    struct error unknown;
};

static bool hold_body(struct request *request, struct slice bytes)
{
    return false;
}

static void on_body_end(struct request *request)
{
    /* There was none. */
}

static void on_broken_off(struct request *request)
{
    ((struct search *)request->context)->request = NULL;
}

static void on_looked_up(struct lookup *lookup)
{
    struct search *search = CONTAINER_OF(lookup, struct search, lookup);
    if (search->request != NULL && lookup->holder != NULL)
        forward_unread(search->request, lookup->holder);
    else if (search->request != NULL)
        reply_error(search->request, lookup->in_doubt ? &lookup->doubt : &search->unknown);
    free(search->name);
    free(search);
}

bool cluster_divert_unread(struct request *request, const struct directory *directory,
                           const char *name, const struct error *unknown)
{
    static const struct body_sink sink = { hold_body, on_body_end, on_broken_off };
    if (directory->find("", name) > 0)
        return false;
    struct search *search = xcalloc(1, sizeof *search);
    *search = (struct search){ request, xstrdup(name), .unknown = *unknown };
    search->lookup = (struct lookup){ directory, "", search->name, on_looked_up };
    request->context = search;
    request_read_stream(request, &sink);
    names_look_up(&search->lookup);
    return true;
}
