/* Describing sandboxes, and listing them. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "server/cluster/cluster.h"
#include "server/e2b/control.h"

/* The SDKs decide by this version what they may send. */
#define ENVD_VERSION "0.6.4"

/* The SDKs build a port's address from this. Left to themselves, they would use E2B's domain. */
#define DOMAIN "warmcell-exposes-no-ports.invalid"

static json_t *identify(const struct session *sandbox)
{
    const char *template = sandbox_notes(sandbox).template;
    // clang-format off
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:i, s:I}",
        "sandboxID", sandbox->id,
        "templateID", template,
        "alias", template,
        "clientID", "warmcell",
        "envdVersion", ENVD_VERSION,
        "cpuCount", (int)ceil(sandbox->settings.limits.cpus),
        "memoryMB", (json_int_t)sandbox->settings.limits.memory_mb);
    // clang-format on
}

json_t *inventory_introduce(const struct session *sandbox)
{
    char envd[SIGNATURE_DIGITS + 1];
    char traffic[SIGNATURE_DIGITS + 1];
    access_token(sandbox, TOKEN_ENVD, envd);
    access_token(sandbox, TOKEN_TRAFFIC, traffic);
    json_t *introduction = identify(sandbox);
    json_object_update_new(introduction,
                           json_pack("{s:s, s:s, s:s}", "domain", DOMAIN, "envdAccessToken", envd,
                                     "trafficAccessToken", traffic));
    return introduction;
}

static const char *state_of(const struct session *sandbox)
{
    return sandbox_is_paused(sandbox) ? "paused" : "running";
}

static json_t *describe_listed(const struct session *sandbox)
{
    int64_t until_ms = sandbox->lease.until_ms;
    int64_t retention_ms = lease_retention_ms(sandbox);
    json_t *description = identify(sandbox);
    // clang-format off
    json_object_update_new(description, json_pack("{s:s, s:o, s:o, s:I, s:O, s:I, s:o?}",
        "state", state_of(sandbox),
        "startedAt", fields_time(sandbox->created_ms),
        "endAt", fields_time(until_ms != 0 ? until_ms : sandbox->last_used_ms),
        "diskSizeMB", (json_int_t)sandbox->settings.disk_mb,
        "metadata", sandbox->settings.metadata,
        "pausedRetentionSeconds", (json_int_t)(retention_ms / 1000),
        "expiresAt", sandbox_is_paused(sandbox) ? fields_time(sandbox->last_used_ms + retention_ms) : NULL));
    // clang-format on
    return description;
}

void inventory_get(struct request *request, struct session *sandbox)
{
    json_t *detail = describe_listed(sandbox);
    json_object_update_new(detail, inventory_introduce(sandbox));
    // clang-format off
    json_object_update_new(detail, json_pack("{s:b, s:o, s:{s:s, s:b}}",
        "allowInternetAccess", false,
        "network", network_describe(sandbox),
        "lifecycle", "onTimeout", sandbox->lease.expiry == EXPIRY_ENDS ? "kill" : "pause",
            "autoResume", sandbox_notes(sandbox).auto_resume));
    // clang-format on
    reply_json(request, 200, detail);
}

/* Paging */

static bool read_order(const struct request *request, bool *ascending, struct error *err)
{
    const char *order = query_get(&request->query, "order");
    *ascending = order != NULL && strcmp(order, "asc") == 0;
    return order == NULL || *ascending || strcmp(order, "desc") == 0 ||
           fail(err, ERROR_INVALID_REQUEST, "`order` must be asc or desc");
}

void inventory_reply_page(struct request *request,
                          bool (*wanted)(const struct session *session, const void *filter),
                          const void *filter, describer *describe)
{
    struct error err;
    bool ascending;
    int64_t most = INVENTORY_PAGE_MOST;
    int64_t last = 0; /* The serial of the last one that the client has. */
    if (!read_order(request, &ascending, &err) ||
        !parameter_whole(request, "limit", 1, INVENTORY_PAGE_MOST, &most, &err) ||
        !parameter_whole(request, "nextToken", 1, INT64_MAX, &last, &err)) {
        reply_error(request, &err);
        return;
    }

    json_t *page = json_array();
    size_t bytes = 0;
    const struct list *all = sessions_all();
    struct list *node = ascending ? all->next : all->previous;
    for (; node != all; node = ascending ? node->next : node->previous) {
        const struct session *session = CONTAINER_OF(node, struct session, node);
        bool seen = last != 0 && (ascending ? session->serial <= last : session->serial >= last);
        if (seen || strcmp(session->tenant, request->tenant) != 0 || !wanted(session, filter))
            continue;
        if (json_array_size(page) == (size_t)most || bytes > MIB)
            break;
        json_t *description = describe(session);
        bytes += json_dumpb(description, NULL, 0, JSON_COMPACT);
        cluster_mark_item(request, description, session->serial);
        json_array_append_new(page, description);
        last = session->serial;
    }
    if (cluster_reply_part(request, page, node != all))
        return;
    reply_json(request, 200, page);
    if (node != all) {
        OWNED_STRING token = xasprintf("%" PRId64, last);
        reply_add_header(request, "X-Next-Token", token);
    }
}

/* Filters */

struct filter {
    const char *states, *template; /* Or NULL. */
    int64_t since_ms;
    struct query metadata;
};

static bool has_metadata(const struct session *sandbox, const struct query *metadata)
{
    for (size_t i = 0; i < metadata->count; i++) {
        const struct parameter *pair = &metadata->parameters[i];
        const json_t *found = json_object_get(sandbox->settings.metadata, pair->name);
        if (found == NULL || strcmp(json_string_value(found), pair->value) != 0)
            return false;
    }
    return true;
}

static bool passes(const struct session *session, const void *context)
{
    const struct filter *filter = context;
    return sandbox_is(session) && session->created_ms >= filter->since_ms &&
           (filter->states == NULL ||
            slice_has_word(slice_of(filter->states), ',', slice_of(state_of(session)))) &&
           (filter->template == NULL ||
            strcmp(filter->template, sandbox_notes(session).template) == 0) &&
           has_metadata(session, &filter->metadata);
}

static bool check_states(const char *states, struct error *err)
{
    for (struct slice rest = slice_of(states != NULL ? states : ""); rest.length > 0;)
        if (!slice_has_word(slice_of("running paused"), ' ', slice_split(&rest, ',')))
            return fail(err, ERROR_INVALID_REQUEST, "`state` must be running, paused or both");
    return true;
}

static bool decode_again(char **text, struct error *err)
{
    OWNED_STRING encoded = *text;
    *text = url_decode(slice_of(encoded), false, err);
    return *text != NULL;
}

/* It is a query within the query, and the SDKs escape its names and values once more still. */
static bool read_metadata(const char *text, struct query *metadata, struct error *err)
{
    bool valid = text == NULL || query_parse(metadata, slice_of(text), err);
    for (size_t i = 0; valid && i < metadata->count; i++)
        valid = decode_again(&metadata->parameters[i].name, err) &&
                decode_again(&metadata->parameters[i].value, err);
    return valid || fail_within(err, "`metadata`");
}

static bool read_since(const char *text, int64_t *since_ms, struct error *err)
{
    return text == NULL || clock_parse(text, since_ms) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`startedAfter` must be a time such as 2030-01-31T12:00:00Z");
}

void inventory_list(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct query *query = &request->query;
    struct filter filter = { .states = query_get(query, "state"),
                             .template = query_get(query, "template") };
    if (check_states(filter.states, &err) &&
        read_since(query_get(query, "startedAfter"), &filter.since_ms, &err) &&
        read_metadata(query_get(query, "metadata"), &filter.metadata, &err))
        inventory_reply_page(request, passes, &filter, describe_listed);
    else
        reply_error(request, &err);
    query_drop(&filter.metadata);
}
