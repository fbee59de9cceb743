#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/store/keys.h"

struct key_change {
    struct job job;
    struct request *request;
    char *tenant; /* Of the key to create, or NULL to revoke request->id. */
    struct key key;
    bool ok;
    struct error error;
};

static json_t *describe(const struct key *key)
{
    return json_pack("{s:s, s:s, s:o}", "id", key->id, "tenant", key->tenant, "created_at",
                     fields_time(key->created_ms));
}

static void run_change(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    change->ok = change->tenant != NULL ? keys_create(change->tenant, &change->key, &change->error)
                                        : keys_revoke(change->request->id, &change->error);
}

static void on_changed(struct job *job)
{
    struct key_change *change = CONTAINER_OF(job, struct key_change, job);
    if (!change->ok) {
        idempotency_forget(change->request);
        reply_error(change->request, &change->error);
    } else if (change->tenant == NULL) {
        reply_empty(change->request, 204);
    } else {
        json_t *description = describe(&change->key);
        json_object_set_new(description, "key", json_string(change->key.secret));
        reply_json(change->request, 201, description);
    }
    free(change->tenant);
    free(change);
}

static void submit(struct request *request, const char *tenant)
{
    struct key_change *change = xcalloc(1, sizeof *change);
    idempotency_record(request, REPEAT_SECRET, NULL, NULL);
    change->request = request;
    change->tenant = tenant != NULL ? xstrdup(tenant) : NULL;
    work_submit(LANE_STORE, &change->job, run_change, on_changed);
}

void tenants_create_key(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    const char *tenant = "";
    if (fields_only(&fields, "tenant") && fields_text(&fields, "tenant", &tenant))
        submit(request, tenant);
    else
        reply_error(request, &err);
}

void tenants_revoke_key(struct request *request, struct session *session)
{
    submit(request, NULL);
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
        !keys_list(cursor != NULL ? cursor : "", most + 1, add_to_page, page, &err)) {
        reply_error(request, &err);
        return;
    }
    bool has_more = json_array_remove(page, (size_t)most) == 0;
    json_t *next =
        has_more ? json_object_get(json_array_get(page, (size_t)most - 1), "id") : json_null();
    reply_json(request, 200, json_pack("{s:O, s:O}", "keys", page, "next", next));
}
