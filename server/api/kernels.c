/* A session's kernels, and questions to them. */
#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/routing/later.h"
#include "server/session/query.h"

static json_t *describe(const struct kernel *kernel)
{
    return json_pack("{s:s, s:s, s:s?, s:s}", "id", kernel->id, "language",
                     kernels_language_name(kernel->language), "cwd", kernel->cwd, "state",
                     kernel_is_busy(kernel) ? "busy" : "idle");
}

void kernels_list(struct request *request, struct session *session)
{
    json_t *list = json_array();
    kernels_for_each (kernel, session)
        if (kernel->id[0] != '\0')
            json_array_append_new(list, describe(kernel));
    reply_json(request, 200, json_pack("{s:o, s:n}", "kernels", list, "next"));
}

void kernels_repeat(struct request *request, struct session *session, const char *id)
{
    struct error err;
    const struct kernel *kernel = kernels_find(session, id, &err);
    if (kernel != NULL)
        reply_json(request, request->name == NULL ? 201 : 200, describe(kernel));
    else
        reply_error(request, &err);
}

static bool read_language(const struct fields *fields, enum language *language)
{
    const char *name = kernels_language_name(LANGUAGE_PYTHON);
    if (!fields_text(fields, "language", &name))
        return false;
    for (*language = 0; *language < LANGUAGE_COUNT; ++*language)
        if (strcmp(name, kernels_language_name(*language)) == 0)
            return true;
    return fail(fields->err, ERROR_INVALID_REQUEST, "`language` must be \"python\" or \"bash\"");
}

void kernels_create(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    enum language language;
    const char *cwd = NULL;
    const struct kernel *kernel = NULL;
    if (fields_only(&fields, "language cwd") && read_language(&fields, &language) &&
        fields_text(&fields, "cwd", &cwd))
        kernel = kernels_add(session, language, cwd, &err);
    if (kernel == NULL) {
        reply_error(request, &err);
        return;
    }
    idempotency_record(request, REPEAT_KERNEL, session->id, kernel->id);
    reply_json(request, 201, describe(kernel));
}

void kernels_reset(struct request *request, struct session *session)
{
    struct error err;
    struct kernel *kernel = kernels_find(session, request->name, &err);
    if (kernel == NULL) {
        reply_error(request, &err);
        return;
    }
    json_t *description = describe(kernel);
    json_object_set_new(description, "state", json_string("idle"));
    idempotency_record(request, REPEAT_KERNEL, session->id, kernel->id);
    kernels_restart(kernel, later_reply(request, session, description));
}

void kernels_delete(struct request *request, struct session *session)
{
    struct error err;
    struct kernel *kernel = kernels_find(session, request->name, &err);
    if (kernel == NULL)
        reply_error(request, &err);
    else if (kernel == &session->kernel)
        reply_failure(request, ERROR_CONFLICT, "the main kernel cannot be removed; restart it");
    else
        kernels_remove(kernel, later_reply(request, session, NULL));
}

struct question {
    struct query_to_kernel query;
    struct request *request;
};

static void on_answer(struct query_to_kernel *query, struct slice json, const struct error *err)
{
    struct question *question = CONTAINER_OF(query, struct question, query);
    OWNED_BUFFER answer = { 0 };
    buffer_add(&answer, json);
    question->request->client_gone = NULL;
    if (err == NULL)
        reply_json_text(question->request, 200, &answer);
    else
        reply_error(question->request, err);
    free(question);
}

static void on_client_gone(struct request *request)
{
    query_cancel(request->context);
}

void kernels_ask(struct request *request, struct kernel *kernel, int64_t patience_ms, json_t *what)
{
    struct error err;
    struct question *question = xcalloc(1, sizeof *question);
    *question = (struct question){ { .done = on_answer, .patience_ms = patience_ms }, request };
    if (!query_ask(&question->query, kernel, what, &err)) {
        reply_error(request, &err);
        free(question);
        return;
    }
    request->context = &question->query;
    request->client_gone = on_client_gone;
}
