#include "server/egress/services.h"
#include "server/api/rest.h"

/* Nothing of the secret, nor of who else may use it. */
static json_t *describe(const struct service *service)
{
    OWNED_STRING variable = service_variable(service->name);
    json_t *allow = json_array();
    for (size_t i = 0; i < service->allow_count; i++)
        json_array_append_new(allow, fields_repaired_text(service->allow[i]));

    // clang-format off
    return json_pack("{s:s, s:o?, s:o, s:s, s:o}",
        "name", service->name,
        "description", service->description != NULL ? fields_repaired_text(service->description) : NULL,
        "url", fields_repaired_text(service->url),
        "variable", variable,
        "allow", allow);
    // clang-format on
}

void services_list(struct request *request, struct session *session)
{
    json_t *list = json_array();
    for (size_t i = 0; i < services.count; i++)
        if (service_is_for(&services.of[i], request->tenant))
            json_array_append_new(list, describe(&services.of[i]));
    reply_json(request, 200, json_pack("{s:o, s:n}", "services", list, "next"));
}
