/* How long a sandbox runs: its timeout, pausing it, resuming it and killing it. */
#include <inttypes.h>

#include "server/e2b/control.h"
#include "server/limits/limits.h"
#include "server/session/pause.h"

static bool read_seconds(const struct fields *fields, const char *name, int64_t least, double most,
                         const char *limit, int64_t *out_s)
{
    int64_t seconds = -1;
    if (!fields_whole(fields, name, least, UINT32_MAX, &seconds))
        return false;
    if ((double)seconds > most)
        return fail(fields->err, ERROR_INVALID_REQUEST,
                    "`%s` is %" PRId64 " s, but this server allows %g (%s)", name, seconds, most,
                    limit);
    if (seconds >= 0)
        *out_s = seconds;
    return true;
}

bool lifetime_read_timeout(const struct fields *fields, int64_t *out_s)
{
    return read_seconds(fields, "timeout", 0, limits.max_idle_timeout_s, "max_idle_timeout_s",
                        out_s);
}

bool lifetime_read_retention(const struct fields *fields, int64_t *out_s)
{
    return read_seconds(fields, "pausedRetentionSeconds", 1, limits.retention_s, "retention_s",
                        out_s);
}

void lifetime_set_timeout(struct request *request, struct session *sandbox)
{
    struct error err;
    int64_t timeout_s = -1;
    if (!lifetime_read_timeout(&(struct fields){ request->json, "", &err }, &timeout_s))
        reply_error(request, &err);
    else if (timeout_s < 0)
        reply_failure(request, ERROR_INVALID_REQUEST, "`timeout` is missing");
    else if (sandbox_is_paused(sandbox) || sandbox->pauses > 0)
        reply_failure(request, ERROR_CONFLICT, "the sandbox is paused; connect to resume it");
    else
        sandbox_renew(sandbox, timeout_s, later_reply(request, sandbox, NULL));
}

void lifetime_set_retention(struct request *request, struct session *sandbox)
{
    struct error err;
    int64_t retention_s = 0;
    if (lifetime_read_retention(&(struct fields){ request->json, "", &err }, &retention_s))
        lease_retain(sandbox, retention_s, later_reply(request, sandbox, NULL));
    else
        reply_error(request, &err);
}

void lifetime_kill(struct request *request, struct session *sandbox)
{
    session_end(sandbox, request_actor(request), "it was killed", 0,
                later_reply(request, sandbox, NULL));
}

void lifetime_pause(struct request *request, struct session *sandbox)
{
    struct error err;
    bool memory = true;
    if (!fields_flag(&(struct fields){ request->json, "", &err }, "memory", &memory))
        reply_error(request, &err);
    else if (sandbox_is_paused(sandbox))
        reply_failure(request, ERROR_CONFLICT, "the sandbox is already paused");
    else
        pause_now(sandbox, request_actor(request), memory, later_reply(request, sandbox, NULL));
}

/* Connecting. Its steps are the functions below, from the last to the first. */

struct connection {
    struct waiter step;
    struct request *request;
    struct session *sandbox;
    int64_t timeout_s;
    bool memory;
    json_t *size;
};

static void finish(struct connection *connection, const struct error *err, unsigned status)
{
    struct session *sandbox = connection->sandbox;
    struct error ended;
    if (err != NULL || !session_check_open(sandbox, &ended)) {
        reply_error(connection->request, err != NULL ? err : &ended);
    } else {
        if (sandbox->lease.until_ms < sandbox_deadline_ms(connection->timeout_s))
            sandbox_renew(sandbox, connection->timeout_s, NULL);
        reply_json(connection->request, status, inventory_introduce(sandbox));
    }
    json_decref(connection->size);
    session_unref(sandbox);
    free(connection);
}

static void on_restarted(struct waiter *step, const struct error *err)
{
    finish(CONTAINER_OF(step, struct connection, step), err, 201);
}

static void on_resized(struct waiter *step, const struct error *err)
{
    struct connection *connection = CONTAINER_OF(step, struct connection, step);
    struct error refusal;
    step->done = on_restarted;
    if (err != NULL)
        finish(connection, err, 0);
    else if (connection->memory || !sandbox_is_paused(connection->sandbox))
        finish(connection, session_resume(connection->sandbox, &refusal) ? NULL : &refusal, 201);
    else
        session_restart(connection->sandbox, request_actor(connection->request), step);
}

/* If the pause failed, the sandbox is still running, which suits a client that is connecting. */
static void on_settled(struct waiter *step, const struct error *unused)
{
    struct connection *connection = CONTAINER_OF(step, struct connection, step);
    OWNED_JSON change = json_pack("{s:O}", "limits", connection->size);
    step->done = on_resized;
    if (!sandbox_is_paused(connection->sandbox))
        finish(connection, NULL, 200);
    else if (json_object_size(connection->size) > 0)
        session_change(connection->sandbox, request_actor(connection->request), change, step);
    else
        on_resized(step, NULL);
}

void lifetime_connect(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    struct connection asked = { .timeout_s = SANDBOX_DEFAULT_TIMEOUT_S, .memory = true };
    if (!lifetime_read_timeout(&fields, &asked.timeout_s) ||
        !fields_flag(&fields, "memory", &asked.memory) ||
        (asked.size = create_read_size(&fields)) == NULL) {
        reply_error(request, &err);
        return;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = asked;
    connection->request = request;
    connection->sandbox = session_ref(sandbox);
    connection->step.done = on_settled;
    pause_wait(sandbox, &connection->step);
}
