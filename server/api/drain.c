#include "server/session/drain.h"

#include "server/api/rest.h"

struct drain_change {
    struct job job;
    struct request *request;
    bool on, ok;
    struct error error;
};

static void run_change(struct job *job)
{
    struct drain_change *change = CONTAINER_OF(job, struct drain_change, job);
    change->ok = drain_set(change->on, &change->error);
}

static void on_changed(struct job *job)
{
    struct drain_change *change = CONTAINER_OF(job, struct drain_change, job);
    if (change->ok) {
        const struct deed deed = drain_deed(change->on, change->request->key_id);
        audit_record(&deed);
        reply_json(change->request, 200, json_pack("{s:b}", "draining", change->on));
    } else {
        reply_error(change->request, &change->error);
    }
    free(change);
}

static bool read_order(const struct request *request, bool *on, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    if (!request_by_admin(request))
        return fail(err, ERROR_FORBIDDEN, "only the admin key may drain the server");
    const json_t *given = json_object_get(request->json, "draining");
    *on = json_is_true(given);
    return fields_only(&fields, "draining") &&
           (json_is_boolean(given) ||
            fail(err, ERROR_INVALID_REQUEST, "`draining` must be true or false"));
}

void drain_put(struct request *request, struct session *session)
{
    struct error err;
    bool on;
    if (!read_order(request, &on, &err)) {
        reply_error(request, &err);
        return;
    }
    struct drain_change *change = xcalloc(1, sizeof *change);
    *change = (struct drain_change){ .request = request, .on = on };
    work_submit(LANE_STORE, &change->job, run_change, on_changed);
}
