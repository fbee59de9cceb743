/* Joining a cluster, the nodes' own door, and the requests whose heads say where they go. */
#include "server/cluster/cluster.h"

#include "server/cluster/forward.h"
#include "server/cluster/names.h"
#include "server/cluster/news.h"
#include "server/cluster/share.h"
#include "server/http/reply.h"

bool cluster_is_on(void)
{
    return this_node != NULL;
}

bool cluster_node_is_chosen(const struct request *request)
{
    return peer_chosen_node(request) != NULL;
}

void cluster_repeat(const struct request *request)
{
    enum { MOST_BYTES = 16 * KIB }; /* There is a copy for each node. */
    if (!cluster_is_on() || request->leg == LEG_COPY || request->body.length > MOST_BYTES)
        return;
    struct round *round = xcalloc(1, sizeof *round);
    round_begin(round, request->charge.account, ROOM_FOR_TENANTS, round_free);
    nodes_for_each (node)
        if (node != this_node)
            round_copy(round, node, request, request->method, request->target,
                       buffer_slice(&request->body));
}

/* The door */

static bool admit(struct request *request, struct error *err)
{
    request->quiet = request->leg != LEG_CLIENT;
    return request->leg == LEG_COPY ||
           fail(err, ERROR_FORBIDDEN, "that route is only for the nodes of a cluster");
}

// clang-format off
static const struct route routes[] = {
    { "GET",  "/cluster/v1/news",   news_answer,         ACCESS_KEY, BODY_NONE, NULL },
    { "POST", "/cluster/v1/keys",   share_answer,        ACCESS_KEY, BODY_JSON, NULL },
    { "POST", "/cluster/v1/find",   names_answer_find,   ACCESS_KEY, BODY_JSON, NULL },
    { "POST", "/cluster/v1/retire", names_answer_retire, ACCESS_KEY, BODY_JSON, NULL },
    { 0 },
};
// clang-format on

const struct door cluster_door = { .routes = routes, .admit = admit };

/* Detours */

static bool check_arrival(struct request *request, struct error *err)
{
    const struct route *route = request->route;
    const char *chosen = request_header(request, NODE_HEADER);
    if (!peer_read_leg(request, err))
        return false;
    if (request->leg == LEG_CLIENT && chosen != NULL && !cluster_node_is_chosen(request))
        return fail(err, ERROR_INVALID_REQUEST, NODE_HEADER ": the cluster has no node \"%.20s\"",
                    chosen);
    return cluster_has_caught_up() || request->door == &cluster_door ||
           route->access == ACCESS_PUBLIC ||
           fail(err, ERROR_UNAVAILABLE, "the server is starting; try again shortly");
}

static bool send_to(struct request *request, struct node *node)
{
    if (node == NULL || node == this_node)
        return false;
    forward_unread(request, node);
    return true;
}

static bool before_key(struct request *request)
{
    struct error err;
    if (!check_arrival(request, &err)) {
        reply_error(request, &err);
        return true;
    }
    if (request->leg != LEG_CLIENT || request->door == &cluster_door)
        return false;
    struct node *node = nodes_owner(request->id);
    if (node == NULL)
        node = nodes_owner(request_header(request, "E2b-Sandbox-Id"));
    if (node == NULL)
        node = peer_chosen_node(request);
    if (node != NULL)
        return send_to(request, node);
    return request->door->divert_unread != NULL && request->door->divert_unread(request);
}

/* Only its session's node can tell whether a key for one session still works. */
static bool after_key(struct request *request)
{
    return request->leg == LEG_CLIENT && send_to(request, nodes_owner(request->permit.session));
}

static bool before_handler(struct request *request)
{
    return request->door->divert != NULL && request->door->divert(request);
}

/* Joining */

bool cluster_configure(const struct options *options, const char *url, struct error *err)
{
    if ((options->cluster == NULL) != (options->node == NULL))
        return fail(err, ERROR_INVALID_REQUEST, "give both --cluster and --node, or neither");
    if (options->cluster == NULL)
        return true;
    if (!nodes_open(options->cluster, options->node, url, err))
        return false;
    sessions_set_node(this_node->id);
    return fetch_configure(NULL, err);
}

static bool check_own_sessions(struct error *err)
{
    list_for_each (session, sessions_all(), struct session, node)
        if (strncmp(session->id, this_node->id, SESSION_NODE_DIGITS) != 0)
            return fail(err, ERROR_INVALID_REQUEST,
                        "the state folder has sessions of node %.*s, which no request would reach "
                        "as node %s. Give that id to --node",
                        SESSION_NODE_DIGITS, session->id, this_node->id);
    return true;
}

bool cluster_start(bool has_token, struct error *err)
{
    static const struct detours detours = { before_key, after_key, before_handler };
    if (!cluster_is_on())
        return true;
    if (!has_token)
        return fail(err, ERROR_INVALID_REQUEST,
                    "the nodes of a cluster know each other by the admin key; give each the same "
                    "WARMCELL_TOKEN");
    if (!check_own_sessions(err))
        return false;
    router_set_detours(&detours);
    nodes_follow();
    news_start();
    return true;
}
