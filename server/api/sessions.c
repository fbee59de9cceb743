#include <inttypes.h>
#include <math.h>

#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/cluster/cluster.h"
#include "server/routing/later.h"
#include "server/session/pause.h"

const char *sessions_state(const struct session *session)
{
    /* It keeps its sandbox until the pause is on disk, and a cell would still find the kernel. */
    bool paused = session->paused && session->guest == NULL;
    return session_is_busy(session) ? "busy" : paused ? "paused" : "idle";
}

/* What the next cell will not find, as far as that is known. */
static json_t *lost_variables(const struct session *session)
{
    OWNED_JSON names = json_object();
    kernels_for_each (kernel, session) {
        OWNED_JSON lost = recovery_list_names(kernel->recovery.lost);
        OWNED_JSON unsaved = recovery_list_names(kernel->saves.lost);
        recovery_add_names(names, lost);
        if (!kernel->recovery.used)
            recovery_add_names(names, unsaved);
    }
    return recovery_list_names(names);
}

json_t *sessions_describe(const struct session *session)
{
    // clang-format off
    json_t *description = json_pack("{s:s, s:s, s:o, s:o, s:s?, s:o}",
        "id", session->id,
        "state", sessions_state(session),
        "created_at", fields_time(session->created_ms),
        "last_used_at", fields_time(session->last_used_ms),
        "parent_id", session->parent_id[0] != '\0' ? session->parent_id : NULL,
        "lost_variables", lost_variables(session));
    // clang-format on
    json_object_update_new(description, settings_describe(&session->settings, false));
    return description;
}

static double megabytes(int64_t bytes)
{
    return round((double)bytes / MIB * 100) / 100;
}

static json_t *describe_usage(const struct session *session)
{
    struct sandbox_usage usage = guest_usage(session);
    // clang-format off
    return json_pack("{s:f, s:f, s:I, s:f, s:I}",
        "memory_mb", megabytes(usage.memory_bytes),
        "cpu_seconds", (double)usage.cpu_us / 1e6,
        "processes", (json_int_t)usage.processes,
        "disk_mb", megabytes(session->disk.used.bytes),
        "files", (json_int_t)session->disk.used.entries);
    // clang-format on
}

/* A request that waits for the core, and then answers with the session. */
struct pending {
    struct waiter waiter;
    struct request *request;
    struct session *session;
    unsigned status;
    bool with_usage;
};

static void on_done(struct waiter *waiter, const struct error *err)
{
    struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);
    struct error ended;
    if (err != NULL) {
        idempotency_forget(pending->request);
        reply_error(pending->request, err);
    } else if (pending->session->kernel.closed && !session_check_open(pending->session, &ended)) {
        reply_error(pending->request, &ended);
    } else {
        json_t *description = sessions_describe(pending->session);
        if (pending->with_usage)
            json_object_set_new(description, "usage", describe_usage(pending->session));
        reply_json(pending->request, pending->status, description);
    }
    session_unref(pending->session);
    free(pending);
}

static struct pending *describe_later(struct request *request, struct session *session,
                                      unsigned status)
{
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){ .waiter.done = on_done,
                                 .request = request,
                                 .session = session_ref(session),
                                 .status = status };
    return pending;
}

void sessions_repeat(struct request *request, struct session *session, unsigned status)
{
    session_wait_open(session, &describe_later(request, session, status)->waiter);
}

void sessions_create(struct request *request, struct session *session)
{
    struct error err;
    OWNED_SETTINGS settings = settings_default();
    if (!settings_apply(&settings, request->json, SETTINGS_CREATE, &err)) {
        reply_error(request, &err);
        return;
    }
    struct session *existing =
        settings.name != NULL ? session_find_named(request->tenant, settings.name) : NULL;
    session = existing != NULL
                  ? existing
                  : session_create(request->tenant, request_actor(request), &settings, false, &err);
    if (session == NULL) {
        reply_error(request, &err);
        return;
    }
    idempotency_record(request, existing != NULL ? REPEAT_SESSION : REPEAT_CREATED, session->id,
                       NULL);
    sessions_repeat(request, session, existing != NULL ? 200 : 201);
}

static bool passes_filters(const struct session *session, const struct query *query)
{
    static const char metadata[] = "metadata.";
    for (size_t i = 0; i < query->count; i++) {
        const char *name = query->parameters[i].name;
        const char *found;
        if (strcmp(name, "state") == 0)
            found = sessions_state(session);
        else if (strcmp(name, "name") == 0)
            found = session->settings.name;
        else if (strncmp(name, metadata, strlen(metadata)) == 0)
            found = json_string_value(
                json_object_get(session->settings.metadata, name + strlen(metadata)));
        else
            continue;
        if (found == NULL || strcmp(found, query->parameters[i].value) != 0)
            return false;
    }
    return true;
}

void sessions_list(struct request *request, struct session *session)
{
    struct error err;
    int64_t most = SESSIONS_USUAL_PAGE;
    int64_t after = 0;
    const char *state = query_get(&request->query, "state");
    if (!parameter_whole(request, "limit", 1, 1000, &most, &err) ||
        !parameter_whole(request, "cursor", 0, INT64_MAX, &after, &err) ||
        (state != NULL && !slice_has_word(slice_of("idle busy paused"), ' ', slice_of(state)) &&
         !fail(&err, ERROR_INVALID_REQUEST, "`state` must be idle, busy or paused"))) {
        reply_error(request, &err);
        return;
    }

    json_t *page = json_array();
    OWNED_JSON next = json_null();
    size_t bytes = 0;
    list_for_each (listed, sessions_all(), struct session, node) {
        if (listed->serial <= after || listed->phase != SESSION_OPEN || listed->one_shot ||
            strcmp(listed->tenant, request->tenant) != 0 ||
            !permit_reaches(&request->permit, listed->id) ||
            !passes_filters(listed, &request->query))
            continue;
        if (json_array_size(page) == (size_t)most || bytes > MIB) {
            next = json_sprintf("%" PRId64, after);
            break;
        }
        json_t *description = sessions_describe(listed);
        bytes += json_dumpb(description, NULL, 0, JSON_COMPACT);
        cluster_mark_item(request, description, listed->serial);
        json_array_append_new(page, description);
        after = listed->serial;
    }
    if (!cluster_reply_part(request, page, !json_is_null(next)))
        reply_json(request, 200, json_pack("{s:o, s:O}", "sessions", page, "next", next));
}

void sessions_get(struct request *request, struct session *session)
{
    struct pending *pending = describe_later(request, session, 200);
    pending->with_usage = true;
    disk_refresh(session, &pending->waiter);
}

void sessions_patch(struct request *request, struct session *session)
{
    session_change(session, request_actor(request), request->json,
                   &describe_later(request, session, 200)->waiter);
}

/* The router does not find the session, because here one that has ended is a success. */
void sessions_delete(struct request *request, struct session *session)
{
    session_delete(request->tenant, request_actor(request), request->id,
                   later_reply(request, NULL, NULL));
}

void sessions_interrupt(struct request *request, struct session *session)
{
    idempotency_record(request, REPEAT_SESSION, session->id, NULL);
    kernels_for_each (kernel, session)
        kernel_interrupt(kernel);
    reply_json(request, 200, sessions_describe(session));
}

void sessions_restart(struct request *request, struct session *session)
{
    idempotency_record(request, REPEAT_SESSION, session->id, NULL);
    session_restart(session, request_actor(request),
                    &describe_later(request, session, 200)->waiter);
}

void sessions_pause(struct request *request, struct session *session)
{
    idempotency_record(request, REPEAT_PAUSE, session->id, NULL);
    pause_begin(session, request_actor(request), PAUSE_ASKED,
                &describe_later(request, session, 200)->waiter);
}
