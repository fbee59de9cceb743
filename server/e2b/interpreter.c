#include "server/e2b/interpreter.h"

#include "server/e2b/access.h"
#include "server/e2b/contexts.h"
#include "server/e2b/interpreter_stream.h"
#include "server/limits/limits.h"

/* A client sends no timeout: it keeps the time itself, and then hangs up. */
static struct execution *start(const struct request *request, struct session *sandbox,
                               struct error *err)
{
    const struct fields fields = { request->json, "", err };
    const char *code;
    struct execution_request order = {
        .manner = MANNER_WHOLE | MANNER_DESCRIBES,
        .timeout_s = limits.max_timeout_s,
        .max_output_chars = (size_t)limits.output_chars,
        .account = request->charge.account,
        .by = request_actor(request),
    };
    if (!fields_required_text(&fields, "code", &code) ||
        !fields_object(&fields, "env_vars", &order.env))
        return NULL;
    order.code = slice_of(code);
    order.kernel = contexts_choose(sandbox, &fields);
    return order.kernel != NULL ? session_execute(sandbox, &order, err) : NULL;
}

static void execute(struct request *request, struct session *sandbox)
{
    struct error err;
    struct execution *execution = start(request, sandbox, &err);
    if (execution == NULL)
        reply_error(request, &err);
    else
        interpreter_stream(request, execution);
}

static const struct route routes[] = {
    { "POST", "/execute", execute, ACCESS_SESSION, BODY_JSON, NULL },
    { "POST", "/contexts", contexts_create, ACCESS_SESSION, BODY_JSON, NULL },
    { "GET", "/contexts", contexts_list, ACCESS_SESSION, BODY_NONE, NULL },
    { "POST", "/contexts/{name}/restart", contexts_restart, ACCESS_SESSION, BODY_NONE, NULL },
    { "DELETE", "/contexts/{name}", contexts_remove, ACCESS_SESSION, BODY_NONE, NULL },
    { 0 },
};

const struct door e2b_interpreter_door = {
    .routes = routes,
    .admit = access_admit,
    .find = access_find,
    .refuse = access_refuse,
    .lenient = true,
};
