#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/cluster/cluster.h"
#include "server/store/keys.h"

struct key_change {
    struct job job;
    struct waiter shared;
    struct request *request;
    char *tenant; /* Of the key to create, or NULL to revoke request->id. */
    struct key key;
    bool ok;
    struct error error;
};

static json_t *describe(const struct key *key)
{
    json_t *description = json_pack("{s:s, s:s, s:o, s:s*}", "id", key->id, "tenant", key->tenant,
                                    "created_at", fields_time(key->created_ms), "parent_id",
                                    key->permit.narrow ? key->parent : NULL);
    json_object_update_new(description, permit_describe(&key->permit));
    return description;
}

/* A tenant's key sees only the keys that it has made. */
static const char *only_parent(const struct request *request)
{
    return request_by_admin(request) ? NULL : request->key_id;
}

static void run_change(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    const struct request *request = change->request;
    change->ok = change->tenant != NULL
                     ? keys_create(change->tenant, &change->key, &change->error)
                     : keys_revoke(request->id, only_parent(request), &change->key, &change->error);
}

static void audit(const struct key_change *change, const char *action)
{
    const struct key *key = &change->key;
    json_t *detail = json_pack("{s:s}", "key", key->id);
    json_object_update_new(detail, permit_describe(&key->permit));
    audit_record(&(struct deed){ action, change->request->key_id, key->tenant, key->permit.session,
                                 .detail = detail });
}

static void finish(struct key_change *change)
{
    free(change->tenant);
    free(change);
}

static void on_shared(struct waiter *waiter, const struct error *unused)
{
    struct key_change *change = CONTAINER_OF(waiter, struct key_change, shared);
    if (change->tenant == NULL) {
        reply_empty(change->request, 204);
    } else {
        json_t *description = describe(&change->key);
        json_object_set_new(description, "key", json_string(change->key.secret));
        reply_json(change->request, 201, description);
    }
    finish(change);
}

static void on_changed(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    if (!change->ok) {
        idempotency_forget(change->request);
        reply_error(change->request, &change->error);
        finish(change);
        return;
    }
    audit(change, change->tenant != NULL ? "key.create" : "key.revoke");
    if (change->tenant == NULL)
        permit_sweep();
    change->shared.done = on_shared;
    cluster_share_key(change->key.id, &change->shared);
}

static void submit(struct request *request, const char *tenant, struct permit permit)
{
    struct key_change *change = xcalloc(1, sizeof *change);
    idempotency_record(request, REPEAT_SECRET, NULL, NULL);
    change->request = request;
    change->tenant = tenant != NULL ? xstrdup(tenant) : NULL;
    change->key.permit = permit;
    if (permit.narrow)
        memcpy(change->key.parent, request->key_id, sizeof change->key.parent);
    work_submit(LANE_STORE, &change->job, run_change, on_changed);
}

/* Any field but `tenant` does, so that forgetting `may` never gives a full key. */
static bool asks_for_narrow(json_t *body)
{
    const char *name;
    json_t *value;
    json_object_foreach (body, name, value)
        if (strcmp(name, "tenant") != 0 && !json_is_null(value))
            return true;
    return false;
}

static bool read_order(const struct request *request, const char **tenant, struct permit *permit,
                       struct error *err)
{
    const struct fields fields = { request->json, "", err };
    bool narrow = asks_for_narrow(request->json);
    *tenant = narrow ? request->tenant : "";
    if (!fields_only(&fields, "tenant may session_id expires_in_s requests_per_minute") ||
        !fields_text(&fields, "tenant", tenant))
        return false;
    if (!request_by_admin(request) && (!narrow || strcmp(*tenant, request->tenant) != 0))
        return fail(err, ERROR_FORBIDDEN,
                    "only the admin key may make a full key, or one for another tenant; for a "
                    "narrow key of your own, give `may`");
    return !narrow || permit_read(&fields, *tenant, permit, err);
}

void tenants_create_key(struct request *request, struct session *session)
{
    struct error err;
    const char *tenant;
    struct permit permit = { 0 };
    if (read_order(request, &tenant, &permit, &err))
        submit(request, tenant, permit);
    else
        reply_error(request, &err);
}

void tenants_revoke_key(struct request *request, struct session *session)
{
    submit(request, NULL, (struct permit){ 0 });
}

static void add_to_page(const struct key *key, void *page)
{
    json_array_append_new(page, describe(key));
}

void tenants_list_keys(struct request *request, struct session *session)
{
    struct error err;
    int64_t most = 100;
    const char *cursor = query_get(&request->query, "cursor");
    OWNED_JSON page = json_array();
    if (!parameter_whole(request, "limit", 1, 1000, &most, &err) ||
        !keys_list(only_parent(request), cursor != NULL ? cursor : "", most + 1, add_to_page, page,
                   &err)) {
        reply_error(request, &err);
        return;
    }
    bool has_more = json_array_remove(page, (size_t)most) == 0;
    json_t *next =
        has_more ? json_object_get(json_array_get(page, (size_t)most - 1), "id") : json_null();
    reply_json(request, 200, json_pack("{s:O, s:O}", "keys", page, "next", next));
}
