#include "server/routing/later.h"

#include "server/http/reply.h"

struct later {
    struct waiter waiter;
    struct request *request;
    struct session *session;
    route_handler *then;
    json_t *body;
};

static void on_done(struct waiter *waiter, const struct error *err)
{
    struct later *later = CONTAINER_OF(waiter, struct later, waiter);
    if (err != NULL)
        reply_error(later->request, err);
    else if (later->then != NULL)
        later->then(later->request, later->session);
    else if (later->body != NULL)
        reply_json(later->request, 200, json_incref(later->body));
    else
        reply_empty(later->request, 204);
    json_decref(later->body);
    if (later->session != NULL)
        session_unref(later->session);
    free(later);
}

static struct waiter *start(struct request *request, struct session *session, route_handler *then,
                            json_t *body)
{
    struct later *later = xcalloc(1, sizeof *later);
    *later = (struct later){
        { .done = on_done }, request, session != NULL ? session_ref(session) : NULL, then, body
    };
    return &later->waiter;
}

struct waiter *later_handle(struct request *request, struct session *session, route_handler *then)
{
    return start(request, session, then, NULL);
}

struct waiter *later_reply(struct request *request, struct session *session, json_t *body)
{
    return start(request, session, NULL, body);
}
