/* In a cluster: where the requests go whose paths do not say. */
#include "server/api/rest.h"
#include "server/cluster/cluster.h"

static const char *text_of(const struct request *request, const char *field)
{
    return json_string_value(json_object_get(request->json, field));
}

static void reply_page(struct request *request, json_t *items, const char *next, json_t *missing)
{
    reply_json(request, 200,
               json_pack("{s:O, s:s?, s:O*}", "sessions", items, "next", next, "unavailable_nodes",
                         json_array_size(missing) > 0 ? missing : NULL));
}

static bool divert_list(struct request *request)
{
    static const struct list_shape shape = { "cursor", SESSIONS_USUAL_PAGE, reply_page };
    const char *name = query_get(&request->query, "name");
    return name == NULL
               ? cluster_gather(request, &shape, false)
               : cluster_divert(request,
                                &(struct whereabouts){ .directory = &session_directory, name });
}

/* One node's trail must not pass for the whole. */
static bool divert_audit(struct request *request)
{
    const char *session = query_get(&request->query, "session");
    if (cluster_node_is_chosen(request))
        return false;
    if (session != NULL)
        return cluster_divert(request, &(struct whereabouts){ session });
    reply_failure(request, ERROR_INVALID_REQUEST,
                  "each node of a cluster has its own audit trail; give `session`, or a node's id "
                  "in the header Warmcell-Node");
    return true;
}

bool rest_divert(struct request *request)
{
    route_handler *handle = request->route->handle;
    struct whereabouts named = { NULL, &session_directory, text_of(request, "name"), true };
    if (handle == sessions_list)
        return divert_list(request);
    if (handle == audit_list)
        return divert_audit(request);
    if (handle == sessions_create)
        return cluster_divert(request, &named);
    if (handle == forks_create && named.name != NULL) {
        named.id = request->id;
        return cluster_divert(request, &named);
    }
    if (handle == tenants_create_key && text_of(request, "session_id") != NULL)
        return cluster_divert(request, &(struct whereabouts){ text_of(request, "session_id") });

    /* A key needs no room, but its repeat must come to the same node. */
    return (handle == execute_once || handle == tenants_create_key) &&
           cluster_divert(request, &(struct whereabouts){ .creates = true });
}
