/* What the server says of itself. */
#include "server/api/rest.h"
#include "server/egress/policy.h"
#include "server/limits/limits.h"
#include "server/packages/index.h"
#include "server/session/admission.h"
#include "server/session/pool.h"

extern const struct slice openapi_document; /* openapi.json, by way of embed.py. */

static bool serving;

void status_set_ready(bool ready)
{
    serving = ready;
}

bool status_is_serving(void)
{
    return serving;
}

void status_health(struct request *request, struct session *session)
{
    request->quiet = true;
    if (serving)
        reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
    else
        reply_failure(request, ERROR_UNAVAILABLE, "the server is starting or stopping");
}

/* A probe is no refusal, so it does not go through reply_error and into the audit trail. */
void status_readiness(struct request *request, struct session *session)
{
    struct error err;
    request->quiet = true;
    if (!serving || admission_check_server(&err)) {
        status_health(request, session);
        return;
    }
    reply_native_error(request, 503, error_code(err.kind), err.message);
    reply_add_header(request, "Retry-After", "1");
}

void status_openapi(struct request *request, struct session *session)
{
    OWNED_BUFFER text = { 0 };
    buffer_add(&text, openapi_document);
    reply_json_text(request, 200, &text);
}

static json_t *operators_rules(void)
{
    json_t *rules = json_array();
    for (struct slice rest = slice_of(policy_rules()), rule;
         slice_next_item(&rest, LIST_SEPARATORS, &rule);)
        json_array_append_new(rules, json_stringn(rule.data, rule.length));
    return rules;
}

void status_info(struct request *request, struct session *session)
{
    const struct backend *backend = templates_backend(templates.of);
    json_t *layers = json_array();
    for (const char *const *layer = backend->layers(); *layer != NULL; layer++)
        json_array_append_new(layers, json_string(*layer));
    json_t *values = json_object();
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        json_object_set_new(values, limit->name, fields_plain_number(limit_value(limit)));

    // clang-format off
    reply_json(request, 200, json_pack("{s:s, s:{s:s, s:o}, s:{s:I, s:I}, s:{s:o}, s:o, s:o, s:o*}",
        "version", WARMCELL_VERSION,
        "sandbox", "isolation", backend->name, "layers", layers,
        "pool", "size", (json_int_t)templates.details[0].pool, "ready", (json_int_t)pool_ready(&templates.of[0]),
        "network", "allow", operators_rules(),
        "packages", index_describe(),
        "limits", values,
        "key", request->permit.narrow ? permit_describe(&request->permit) : NULL));
    // clang-format on
}
