/* Looking at a kernel's variables. The kernel answers a query in place of a cell. */
#include "server/api/rest.h"
#include "server/limits.h"

enum { QUEUE_PATIENCE_MS = 2000, TIMEOUT_S = 30, HEADROOM_MB = 16 };

struct inspection {
    struct request *request;
    struct execution *execution;
    struct timer patience;
};

static bool read_answer(const struct execution *execution, struct buffer *out, struct error *err)
{
    struct slice name = buffer_slice(&execution->error[ERROR_NAME].head);
    const char *message = buffer_slice(&execution->error[ERROR_MESSAGE].head).data;
    if (execution->started_us == 0)
        return session_check_open(execution->session, err) &&
               fail(err, ERROR_SESSION_BUSY,
                    "a cell is running, and variables can be read only between cells; wait for it, "
                    "or interrupt it");
    if (execution->status != STATUS_OK)
        return fail(err,
                    slice_is(name, "NameError")    ? ERROR_VARIABLE_NOT_FOUND
                    : slice_is(name, "ValueError") ? ERROR_INVALID_REQUEST
                                                   : ERROR_CONFLICT,
                    "%s", message);

    struct slice json;
    if (!execution_answer(execution, &json))
        return fail(err, ERROR_CONFLICT,
                    "the kernel's answer was not usable; restart the session if this goes on");
    buffer_add(out, json);
    return true;
}

static void on_done(struct execution *execution)
{
    struct inspection *inspection = execution->request.context;
    struct error err;
    OWNED_BUFFER answer = { 0 };
    timer_stop(&inspection->patience);
    inspection->request->client_gone = NULL;
    if (read_answer(execution, &answer, &err))
        reply_json_text(inspection->request, 200, &answer);
    else
        reply_error(inspection->request, &err);
    execution_unref(execution);
    free(inspection);
}

static void on_patience_over(struct timer *timer)
{
    struct execution *execution = CONTAINER_OF(timer, struct inspection, patience)->execution;
    const struct execution *running = execution->session->kernel.running;
    if (running != NULL && !running->request.silent)
        session_stop(execution, STOP_INTERRUPT);
    else
        timer_start(timer, QUEUE_PATIENCE_MS, on_patience_over);
}

static void on_client_gone(struct request *request)
{
    struct execution *execution = ((struct inspection *)request->context)->execution;
    if (execution->status == STATUS_QUEUED)
        session_stop(execution, STOP_INTERRUPT);
}

/* The kernel looks from a copy of itself, whose first pages must not get the kernel killed. */
static bool check_headroom(const struct session *session, struct error *err)
{
    const struct guest *guest = guest_running(session);
    return guest == NULL ||
           guest_backend->usage(guest->sandbox).memory_bytes + mb_to_bytes(HEADROOM_MB) <=
               mb_to_bytes(session->settings.limits.memory_mb + guest->twin_mb) ||
           fail(err, ERROR_CONFLICT,
                "the session is within %d MiB of its `limits.memory_mb`, too close to look at its "
                "variables safely; free some memory, or raise the limit",
                HEADROOM_MB);
}

static void inspect(struct request *request, struct session *session, const char *name)
{
    struct error err;
    int64_t most = 100;
    int64_t start = 0;
    if (!check_headroom(session, &err) ||
        !parameter_whole(request, "limit", 1, 1000, &most, &err) ||
        !parameter_whole(request, "cursor", 0, INT64_C(1) << 53, &start, &err)) {
        reply_error(request, &err);
        return;
    }
    OWNED_JSON query = json_pack("{s:s, s:o?, s:I, s:I}", "task", "inspect", "name",
                                 name != NULL ? fields_repaired_text(name) : NULL, "start",
                                 (json_int_t)start, "limit", (json_int_t)most);
    OWNED_STRING text = json_dumps(query, JSON_COMPACT);
    struct inspection *inspection = xcalloc(1, sizeof *inspection);
    const struct execution_request order = {
        .code = slice_of(text),
        .timeout_s = TIMEOUT_S,
        .max_output_chars = KIB,
        .account = request->charge.account,
        .silent = true,
        .done = on_done,
        .context = inspection,
    };
    inspection->request = request;
    inspection->execution = session_execute(session, &order, &err);
    if (inspection->execution != NULL) {
        request->context = inspection;
        request->client_gone = on_client_gone;
        timer_start(&inspection->patience, QUEUE_PATIENCE_MS, on_patience_over);
        return;
    }
    reply_error(request, &err);
    free(inspection);
}

void variables_list(struct request *request, struct session *session)
{
    inspect(request, session, NULL);
}

void variables_get(struct request *request, struct session *session)
{
    inspect(request, session, request->name);
}
