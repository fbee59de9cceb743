/* In a cluster: where the control API's requests go whose paths do not say. */
#include "server/e2b/divert.h"

#include "base/hex.h"
#include "server/e2b/control.h"

static void reply_page(struct request *request, json_t *items, const char *next, json_t *missing)
{
    reply_json(request, 200, json_incref(items));
    if (next != NULL)
        reply_add_header(request, "X-Next-Token", next);
}

static bool divert_list(struct request *request)
{
    static const struct list_shape shape = { "nextToken", INVENTORY_PAGE_MOST, reply_page };
    const char *order = query_get(&request->query, "order");
    return cluster_gather(request, &shape, order == NULL || strcmp(order, "asc") != 0);
}

/* A snapshot that was given no name is called by its own id. */
static bool divert_to_snapshot(struct request *request, const char *reference)
{
    OWNED_STRING name = snapshots_with_tag(reference);
    OWNED_STRING id = xstrndup(name, strcspn(name, ":"));
    return cluster_divert(request, hex_is_id(id, SESSION_ID_DIGITS)
                                       ? &(struct whereabouts){ id }
                                       : &(struct whereabouts){ NULL, &snapshot_directory, name });
}

bool divert_control(struct request *request)
{
    route_handler *handle = request->route->handle;
    const char *template = handle == create_sandbox
                               ? json_string_value(json_object_get(request->json, "templateID"))
                               : request->name;
    if (handle == inventory_list || handle == snapshots_list)
        return divert_list(request);
    if (handle != create_sandbox && handle != snapshots_delete &&
        handle != snapshots_check_template)
        return false;
    if (template != NULL && create_template_named(template) == NULL)
        return divert_to_snapshot(request, template);
    return handle == create_sandbox &&
           cluster_divert(request, &(struct whereabouts){ .creates = true });
}
