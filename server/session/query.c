#include "server/session/query.h"

#include "server/limits/limits.h"
#include "server/session/session.h"

enum { TIMEOUT_S = 30, HEADROOM_MB = 16 };

static bool read_answer(const struct execution *execution, struct slice *json, struct error *err)
{
    struct slice name = buffer_slice(&execution->error[ERROR_NAME].head);
    const char *message = buffer_slice(&execution->error[ERROR_MESSAGE].head).data;
    if (execution->started_us == 0)
        return session_check_open(execution->session, err) &&
               fail(err, ERROR_SESSION_BUSY,
                    "a cell is running, and the kernel answers only between cells; wait for it, "
                    "or interrupt it");
    if (execution->status != STATUS_OK)
        return fail(err,
                    slice_is(name, "NameError")    ? ERROR_VARIABLE_NOT_FOUND
                    : slice_is(name, "ValueError") ? ERROR_INVALID_REQUEST
                                                   : ERROR_CONFLICT,
                    "%s", message);
    return execution_answer(execution, json) ||
           fail(err, ERROR_CONFLICT,
                "the kernel's answer was not usable; restart the session if this goes on");
}

static void on_done(struct execution *execution)
{
    struct query_to_kernel *query = execution->request.context;
    struct error err;
    struct slice json;
    timer_stop(&query->patience);
    if (read_answer(execution, &json, &err))
        query->done(query, json, NULL);
    else
        query->done(query, slice_of(""), &err);
    execution_unref(execution);
}

static void on_patience_over(struct timer *timer)
{
    struct query_to_kernel *query = CONTAINER_OF(timer, struct query_to_kernel, patience);
    const struct execution *running = query->execution->kernel->running;
    if (running != NULL && !running->request.silent)
        query_cancel(query);
    else
        timer_start(timer, query->patience_ms, on_patience_over);
}

void query_cancel(struct query_to_kernel *query)
{
    if (query->execution != query->execution->kernel->running)
        session_stop(query->execution, STOP_INTERRUPT);
}

/* The kernel looks from a copy of itself, whose first pages must not get the kernel killed. */
static bool check_headroom(const struct session *session, struct error *err)
{
    const struct guest *guest = guest_running(session);
    return guest == NULL || guest_has_headroom(guest, HEADROOM_MB) ||
           fail(err, ERROR_CONFLICT,
                "the session is within %d MiB of its `limits.memory_mb`, too close to look at its "
                "variables safely; free some memory, or raise the limit",
                HEADROOM_MB);
}

bool query_ask(struct query_to_kernel *query, struct kernel *kernel, json_t *question,
               struct error *err)
{
    OWNED_JSON owned = question;
    OWNED_STRING text = json_dumps(owned, JSON_COMPACT);
    if (text == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "the question is not valid text");
    const struct execution_request order = {
        .code = slice_of(text),
        .kernel = kernel,
        .timeout_s = TIMEOUT_S,
        .max_output_chars = KIB,
        .account = kernel->session->account,
        .silent = true,
        .done = on_done,
        .context = query,
    };
    if (!check_headroom(kernel->session, err) ||
        (query->execution = session_execute(kernel->session, &order, err)) == NULL)
        return false;
    if (query->patience_ms > 0)
        timer_start(&query->patience, query->patience_ms, on_patience_over);
    return true;
}
