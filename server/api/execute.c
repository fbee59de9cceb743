/* Starting cells, commands and installs. */
#include <sys/param.h>

#include "base/shell.h"
#include "server/api/answer.h"
#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/limits/limits.h"
#include "server/session/packages.h"

#define COMMON_FIELDS "timeout_s max_output_chars env background tag"
#define SESSION_FIELDS "allow_input " COMMON_FIELDS

static bool is_background(const struct request *request)
{
    return json_is_true(json_object_get(request->json, "background"));
}

/* Whether its client may come back for it, and so may go without interrupting it. */
static bool is_detached(const struct request *request)
{
    return is_background(request) || idempotency_given(request);
}

static bool read_common(const struct request *request, const char *known,
                        struct execution_request *order, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    int64_t chars = limits.output_chars;
    bool background;
    bool listens = false;
    *order = (struct execution_request){ .timeout_s = limits.timeout_s,
                                         .account = request->charge.account,
                                         .by = request_actor(request),
                                         .detached = is_detached(request) };
    if (!fields_only(&fields, known) ||
        !fields_number(&fields, "timeout_s", 0, limits.max_timeout_s, &order->timeout_s) ||
        !fields_whole(&fields, "max_output_chars", 1, limits.max_output_chars, &chars) ||
        !fields_object(&fields, "env", &order->env) ||
        !fields_flag(&fields, "background", &background) ||
        !fields_flag(&fields, "allow_input", &listens) || !fields_text(&fields, "tag", &order->tag))
        return false;
    if (order->tag != NULL && (order->tag[0] == '\0' || strlen(order->tag) > TAG_MAX_BYTES))
        return fail(err, ERROR_INVALID_REQUEST, "`tag` must have 1 to %d bytes", TAG_MAX_BYTES);
    order->manner = listens ? MANNER_LISTENS | MANNER_ECHOES : 0;
    order->max_output_chars = (size_t)chars;
    if (order->timeout_s == 0)
        order->timeout_s = limits.max_timeout_s;
    return true;
}

static bool read_cell(const struct request *request, const char *known,
                      struct execution_request *order, struct error *err)
{
    const char *code = NULL;
    if (!read_common(request, known, order, err) ||
        !fields_text(&(struct fields){ request->json, "", err }, "code", &code))
        return false;
    if (code == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "`code` is missing; send {\"code\": \"print(1)\"}");
    order->code = slice_of(code);
    return true;
}

static struct answer_terms terms_for(const struct request *request, bool started)
{
    return (struct answer_terms){
        .status = is_background(request) ? 202 : 200,
        .wait_s = is_background(request) ? 0 : -1,
        .owns = !is_detached(request),
        .started = started,
    };
}

static void answer(struct request *request, struct session *session, const char *id, bool started)
{
    answer_find(request, session, id, terms_for(request, started),
                stream_wanted(request) && !is_background(request));
}

void execute_repeat(struct request *request, struct session *session, const char *id)
{
    answer(request, session, id, false);
}

static bool acknowledge(struct request *request, const struct execution *execution)
{
    if (execution == NULL)
        return false;
    idempotency_record(request, REPEAT_EXECUTION, execution->session->id, execution->id);
    answer(request, execution->session, execution->id, true);
    return true;
}

static bool start(struct request *request, struct session *session,
                  const struct execution_request *order, struct error *err)
{
    return acknowledge(request, session_execute(session, order, err));
}

/* Gives the caller order->after. */
static bool read_place(const struct request *request, struct session *session,
                       struct execution_request *order, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    const char *kernel = KERNEL_MAIN;
    const char *after = NULL;
    if (!fields_text(&fields, "kernel", &kernel) || !fields_text(&fields, "after", &after) ||
        (order->kernel = kernels_find(session, kernel, err)) == NULL)
        return false;
    order->after = after != NULL ? session_prerequisite(session, after) : NULL;
    return true;
}

void execute_cell(struct request *request, struct session *session)
{
    struct error err;
    struct execution_request order;
    if (!read_cell(request, "code kernel after " SESSION_FIELDS, &order, &err) ||
        !read_place(request, session, &order, &err) || !start(request, session, &order, &err))
        reply_error(request, &err);
    if (order.after != NULL)
        execution_unref(order.after);
}

static void end_one_shot(struct execution *execution, double keep_s)
{
    if (execution->artifact_count > 0)
        keep_s = MAX(keep_s, limits.link_lifetime_s + 1);
    session_end(execution->session, BY_SERVER, "it was made for one cell",
                keep_s > 0 ? links_expiry_s(keep_s) * 1000 : 0, NULL);
    execution_unref(execution);
}

static void on_one_shot_done(struct execution *execution)
{
    end_one_shot(execution, 0);
}

static void on_detached_one_shot_done(struct execution *execution)
{
    end_one_shot(execution, RECEIPT_LIFETIME_S);
}

void execute_once(struct request *request, struct session *session)
{
    struct error err;
    struct execution_request order;
    OWNED_SETTINGS settings = settings_default();
    settings.recovers = false;
    OWNED_JSON chosen =
        json_pack("{s:O?, s:O?}", "limits", json_object_get(request->json, "limits"), "template",
                  json_object_get(request->json, "template"));
    if (read_cell(request, "code limits template " COMMON_FIELDS, &order, &err) &&
        settings_apply(&settings, chosen, SETTINGS_CREATE, &err))
        session = session_create(request->tenant, request_actor(request), &settings, true, &err);
    order.done = is_detached(request) ? on_detached_one_shot_done : on_one_shot_done;
    if (session != NULL && start(request, session, &order, &err))
        return;
    if (session != NULL)
        session_end(session, BY_SERVER, "its cell was refused", 0, NULL);
    reply_error(request, &err);
}

static bool check_arguments(const json_t *argv, const char *field, struct error *err)
{
    if (json_array_size(argv) == 0)
        return fail(err, ERROR_INVALID_REQUEST,
                    "`argv` must be a list of strings, with the program first");
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const json_t *argument = json_array_get(argv, i);
        if (!fields_is_text(argument))
            return fail(err, ERROR_INVALID_REQUEST,
                        "`argv[%zu]` must be a string with no NUL character", i);
        if (json_string_length(argument) > ARGUMENT_MAX_BYTES)
            return fail(err, ERROR_TOO_LARGE,
                        "`%s` is over Linux's limit of %zu bytes for one argument; upload it as a "
                        "file, or use `stdin`",
                        field, ARGUMENT_MAX_BYTES);
    }
    return true;
}

/* Gives the caller order->argv, whether or not it succeeds. order->code borrows from `line`. */
static bool read_command(const struct request *request, struct execution_request *order,
                         struct buffer *line, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    const char *command = NULL;
    json_t *argv = fields_given(request->json, "argv");
    json_t *input = fields_given(request->json, "stdin");
    if (!read_common(request, "command argv cwd stdin " SESSION_FIELDS, order, err) ||
        !fields_text(&fields, "command", &command) || !fields_text(&fields, "cwd", &order->cwd))
        return false;
    if ((command != NULL) == (argv != NULL))
        return fail(err, ERROR_INVALID_REQUEST,
                    "give either `command`, which is shell text, or `argv`");
    if (input != NULL && !json_is_string(input))
        return fail(err, ERROR_INVALID_REQUEST, "`stdin` must be a string");

    order->kind = EXECUTION_COMMAND;
    order->input = input != NULL ? fields_bytes(input) : slice_of("");
    order->argv =
        command != NULL ? json_pack("[s, s, s]", "bash", "-c", command) : json_incref(argv);
    if (!check_arguments(order->argv, command != NULL ? "command" : "argv", err))
        return false;
    for (size_t i = 0; command == NULL && i < json_array_size(argv); i++)
        shell_add_word(line, json_string_value(json_array_get(argv, i)));
    order->code = command != NULL ? slice_of(command) : buffer_slice(line);
    return true;
}

void execute_command(struct request *request, struct session *session)
{
    struct error err;
    struct execution_request order;
    OWNED_BUFFER line = { 0 };
    if (!read_command(request, &order, &line, &err) || !start(request, session, &order, &err))
        reply_error(request, &err);
    json_decref(order.argv);
}

void execute_install(struct request *request, struct session *session)
{
    static const char known[] = "requirements lock_file timeout_s max_output_chars background tag";
    struct error err;
    struct execution_request order;
    const struct fields fields = { request->json, "", &err };
    bool ok = read_common(request, known, &order, &err);
    if (!json_is_number(json_object_get(request->json, "timeout_s")))
        order.timeout_s = MIN(limits.install_timeout_s, limits.max_timeout_s);
    if (!ok || !acknowledge(request, packages_install(session, &fields, order)))
        reply_error(request, &err);
}
