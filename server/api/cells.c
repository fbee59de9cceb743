#include "server/api/cell_reply.h"
#include "server/api/rest.h"
#include "server/http/origin.h"
#include "server/limits.h"

/* Rendering this much takes about a millisecond. */
#define RENDER_ON_LOOP_BYTES (64 * KIB)

struct call {
    struct request *request;
    struct session *session;
    struct execution *execution;
    struct link_terms links;
    struct buffer reply;
    struct job job;
};

static bool read_cell(struct request *request, const char *known, struct execution_request *cell,
                      struct error *err)
{
    const struct fields fields = { request->json, "", err };
    const char *code = NULL;
    int64_t chars = limits.output_chars;
    bool background = false;
    *cell = (struct execution_request){ .timeout_s = limits.timeout_s,
                                        .account = request->charge.account };
    if (!fields_only(&fields, known) || !fields_text(&fields, "code", &code) ||
        !fields_number(&fields, "timeout_s", 0, limits.max_timeout_s, &cell->timeout_s) ||
        !fields_whole(&fields, "max_output_chars", 1, limits.max_output_chars, &chars) ||
        !fields_object(&fields, "env", &cell->env) ||
        !fields_flag(&fields, "background", &background))
        return false;
    if (code == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "`code` is missing; send {\"code\": \"print(1)\"}");
    if (background)
        return fail(
            err, ERROR_INVALID_REQUEST,
            "`background` must be false: this server runs a cell only while its client waits");

    cell->code = slice_of(code);
    cell->max_output_chars = (size_t)chars;
    if (cell->timeout_s == 0)
        cell->timeout_s = limits.max_timeout_s;
    return true;
}

static void render(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    cell_reply_render(call->execution, &call->links, &call->reply);
}

static void on_rendered(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    reply_json_text(call->request, 200, &call->reply);
    execution_free(call->execution);
    session_unref(call->session);
    free(call->links.base_url);
    free(call);
}

static void on_done(struct execution *execution)
{
    struct call *call = execution->request.context;
    call->request->client_gone = NULL;
    call->links = (struct link_terms){
        origin_base_url(request_header(call->request, "Host")),
        call->session->id,
        links_expiry_s(limits.link_lifetime_s),
    };
    if (call->session->one_shot)
        session_end(call->session, "it was made for one cell",
                    execution->artifact_count > 0 ? call->links.expires_s * 1000 : 0, NULL);

    if (execution_bytes(execution) > RENDER_ON_LOOP_BYTES) {
        work_submit(LANE_JSON, &call->job, render, on_rendered);
        return;
    }
    render(&call->job);
    on_rendered(&call->job);
}

static void on_client_gone(struct request *request)
{
    struct call *call = request->context;
    call->execution->abandoned = true;
    kernel_stop(&call->session->kernel, call->execution, STOP_INTERRUPT);
}

static bool start(struct request *request, struct session *session, struct execution_request *cell,
                  struct error *err)
{
    struct call *call = xcalloc(1, sizeof *call);
    cell->done = on_done;
    cell->context = call;
    call->execution = session_execute(session, cell, err);
    if (call->execution == NULL) {
        free(call);
        return false;
    }
    call->request = request;
    call->session = session_ref(session);
    request->context = call;
    request->client_gone = on_client_gone;
    return true;
}

#define CELL_FIELDS "code timeout_s max_output_chars env background"

void cells_execute(struct request *request, struct session *session)
{
    struct error err;
    struct execution_request cell;
    if (!read_cell(request, CELL_FIELDS, &cell, &err) || !start(request, session, &cell, &err))
        reply_error(request, &err);
}

void cells_execute_once(struct request *request, struct session *session)
{
    struct error err;
    struct execution_request cell;
    OWNED_SETTINGS settings = settings_default();
    OWNED_JSON chosen = json_pack("{s:O?}", "limits", json_object_get(request->json, "limits"));
    if (read_cell(request, CELL_FIELDS " limits", &cell, &err) &&
        settings_apply(&settings, chosen, SETTINGS_CREATE, &err))
        session = session_create(request->tenant, &settings, true, &err);
    if (session != NULL && start(request, session, &cell, &err))
        return;
    if (session != NULL)
        session_end(session, "its cell was refused", 0, NULL);
    reply_error(request, &err);
}
