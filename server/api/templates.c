#include "sandbox/paths.h"
#include "server/api/rest.h"
#include "server/session/pool.h"

/* Nothing of the host's paths. */
static json_t *describe(const struct template *template)
{
    const struct template_details *details = &templates.details[templates_index(template)];
    json_t *data = json_array();
    for (size_t i = 0; i < template->data_count; i++)
        json_array_append_new(data, json_sprintf(ROOTFS_DATA "/%s", template->data[i].name));

    json_t *preload = json_array();
    OWNED_STRING modules = xstrdup(template->preload != NULL ? template->preload : "");
    for (char *rest = modules, *name; (name = strsep(&rest, ", \t")) != NULL;)
        if (name[0] != '\0')
            json_array_append_new(preload, fields_repaired_text(name));

    // clang-format off
    return json_pack("{s:s, s:o?, s:s, s:s?, s:o, s:o, s:{s:I, s:I}, s:O}",
        "name", template->name,
        "description", details->description != NULL ? fields_repaired_text(details->description) : NULL,
        "isolation", templates_backend(template)->name,
        "problem", details->problem,
        "preload", preload,
        "data", data,
        "pool", "size", (json_int_t)details->pool, "ready", (json_int_t)pool_ready(template),
        "packages", details->packages);
    // clang-format on
}

void templates_list(struct request *request, struct session *session)
{
    json_t *list = json_array();
    for (size_t i = 0; i < templates.count; i++)
        json_array_append_new(list, describe(&templates.of[i]));
    reply_json(request, 200, json_pack("{s:o, s:n}", "templates", list, "next"));
}
