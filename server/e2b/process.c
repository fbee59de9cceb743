#include "server/e2b/process.h"

#include <signal.h>

#include "server/e2b/access.h"
#include "server/e2b/connect.h"
#include "server/e2b/process_stream.h"
#include "server/session/steering.h"

static void answer(struct request *request, bool ok, const struct error *err)
{
    if (ok)
        reply_json(request, 200, json_object());
    else
        reply_error(request, err);
}

static void list(struct request *request, struct session *sandbox)
{
    struct error err;
    OWNED_BUFFER text = { 0 };
    if (process_table_list(sandbox, &request->charge, &text, &err))
        reply_json_text(request, 200, &text);
    else
        reply_error(request, &err);
}

static void follow(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct process *process = process_table_find(sandbox, request->json, &err);
    if (process != NULL)
        process_stream(request, process);
    else
        reply_error(request, &err);
}

static void resize(struct request *request, struct session *sandbox)
{
    struct error err;
    struct terminal_size size = { 0 };
    const struct process *process = process_table_find_running(sandbox, request->json, &err);
    bool ok = process != NULL && process_read_terminal(request->json, &size, &err) &&
              (size.columns == 0 || steering_resize(process->execution, size, &err));
    answer(request, ok, &err);
}

static bool has_open_stdin(const struct execution *execution)
{
    return (execution->request.manner & MANNER_LISTENS) && !execution->input_ended;
}

static void close_stdin(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct process *process = process_table_find_running(sandbox, request->json, &err);
    bool ok = process != NULL &&
              (!has_open_stdin(process->execution) || steering_end_input(process->execution, &err));
    answer(request, ok, &err);
}

/* An enumeration may come as its name or as its number. */
static bool read_signal(const json_t *message, int *number, struct error *err)
{
    const json_t *given = json_object_get(message, "signal");
    const char *name = json_is_string(given) ? json_string_value(given) : "";
    if (strcmp(name, "SIGNAL_SIGKILL") == 0 || json_number_value(given) == SIGKILL)
        *number = SIGKILL;
    else if (strcmp(name, "SIGNAL_SIGTERM") == 0 || json_number_value(given) == SIGTERM)
        *number = SIGTERM;
    else
        return fail(err, ERROR_INVALID_REQUEST,
                    "`signal` must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return true;
}

static void send_signal(struct request *request, struct session *sandbox)
{
    struct error err;
    int number;
    struct process *process = process_table_find_running(sandbox, request->json, &err);
    bool ok = process != NULL && read_signal(request->json, &number, &err) &&
              steering_signal(process->execution, number, &err);
    if (ok)
        process->killed = number == SIGKILL;
    answer(request, ok, &err);
}

static void guard(struct request *request, struct session *sandbox, route_handler *handle)
{
    if (handle == process_stream_input) /* The only method that takes many messages. */
        handle(request, sandbox);
    else
        connect_guard(request, sandbox, handle);
}

// clang-format off
static const struct route routes[] = {
    { "POST", "/process.Process/Start",       process_start,        ACCESS_SESSION, BODY_STREAM, NULL },
    { "POST", "/process.Process/Connect",     follow,               ACCESS_SESSION, BODY_STREAM, NULL },
    { "POST", "/process.Process/List",        list,                 ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", "/process.Process/SendInput",   process_send_input,   ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", "/process.Process/StreamInput", process_stream_input, ACCESS_SESSION, BODY_STREAM, NULL },
    { "POST", "/process.Process/CloseStdin",  close_stdin,          ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", "/process.Process/SendSignal",  send_signal,          ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", "/process.Process/Update",      resize,               ACCESS_SESSION, BODY_JSON,   NULL },
    { 0 },
};
// clang-format on

const struct door e2b_process_door = {
    .routes = routes,
    .admit = access_admit,
    .find = access_find,
    .guard = guard,
    .refuse = connect_refuse,
    .lenient = true,
};
