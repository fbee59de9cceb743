/* Start, which makes an ordinary command of what it is asked for. */
#include <sys/param.h>

#include "base/shell.h"
#include "sandbox/paths.h"
#include "server/e2b/connect.h"
#include "server/e2b/process.h"
#include "server/e2b/process_stream.h"
#include "server/http/reply.h"
#include "server/limits/limits.h"

/* What Linux allows with the usual size of stack. */
#define ALL_ARGUMENTS_MAX_BYTES (2 * MIB)

bool process_read_terminal(json_t *message, struct terminal_size *size, struct error *err)
{
    struct fields pty = { NULL, "pty.", err };
    struct fields given = { NULL, "pty.size.", err };
    int64_t columns = 0;
    int64_t rows = 0;
    if (!fields_object(&(struct fields){ message, "", err }, "pty", &pty.object) ||
        !fields_object(&pty, "size", &given.object) ||
        !fields_whole(&given, "cols", 0, UINT16_MAX, &columns) ||
        !fields_whole(&given, "rows", 0, UINT16_MAX, &rows))
        return false;
    if (pty.object != NULL)
        *size = (struct terminal_size){ columns > 0 ? (uint16_t)columns : 80,
                                        rows > 0 ? (uint16_t)rows : 24 };
    return true;
}

static bool check_arguments(const json_t *argv, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const json_t *argument = json_array_get(argv, i);
        size_t length = json_string_length(argument);
        if (!fields_is_text(argument))
            return fail(err, ERROR_INVALID_REQUEST,
                        "a command and its arguments must be strings with no NUL character");
        total += length;
        if (length > ARGUMENT_MAX_BYTES || total > ALL_ARGUMENTS_MAX_BYTES)
            return fail(err, ERROR_TOO_LARGE,
                        "the command is over Linux's limit of %zu bytes for one argument, or %zu "
                        "for all; write it to a file, and run that",
                        ARGUMENT_MAX_BYTES, ALL_ARGUMENTS_MAX_BYTES);
    }
    return true;
}

/* Appends to order->argv. */
static bool read_config(json_t *config, struct execution_request *order, struct error *err)
{
    const struct fields fields = { config, "process.", err };
    const char *program = "";
    json_t *arguments = fields_given(config, "args");
    if (!fields_text(&fields, "cmd", &program) || !fields_text(&fields, "cwd", &order->cwd) ||
        !fields_object(&fields, "envs", &order->env))
        return false;
    if (program[0] == '\0')
        return fail(err, ERROR_INVALID_REQUEST, "`process.cmd` must name a program");
    if (arguments != NULL && !json_is_array(arguments))
        return fail(err, ERROR_INVALID_REQUEST, "`process.args` must be a list");
    json_array_append_new(order->argv, json_string(program));
    json_array_extend(order->argv, arguments);
    return check_arguments(order->argv, err);
}

/* For the history. The clients wrap what their user wrote in a login shell. */
static void describe(const json_t *argv, struct buffer *line)
{
    static const char wrapper[] = "/bin/bash -l -c";
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));
        if (i + 1 == json_array_size(argv) && slice_is(buffer_slice(line), wrapper)) {
            buffer_truncate(line, 0);
            buffer_puts(line, word);
        } else {
            shell_add_word(line, word);
        }
    }
}

static char *expand_home(const char *path)
{
    bool at_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    return at_home ? xasprintf(ROOTFS_WORKSPACE "%s", path + 1) : xstrdup(path);
}

/* The call's deadline is the command's too, even if its client has gone by then. */
static double timeout_of(const struct request *request)
{
    int64_t timeout_ms = connect_timeout_ms(request);
    return timeout_ms > 0 ? MIN((double)timeout_ms / 1000, limits.max_timeout_s)
                          : limits.max_timeout_s;
}

static struct process *start(struct request *request, struct session *sandbox, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    OWNED_JSON argv = json_array();
    struct execution_request order = {
        .kind = EXECUTION_COMMAND,
        .argv = argv,
        .input = slice_of(""),
        .timeout_s = timeout_of(request),
        .max_output_chars = (size_t)limits.output_chars,
        .account = request->charge.account,
        .by = request_actor(request),
        .detached = true,
    };
    json_t *given = NULL;
    bool listens = true;
    if (!fields_object(&fields, "process", &given) || !read_config(given, &order, err) ||
        !fields_text(&fields, "tag", &order.tag) || !fields_flag(&fields, "stdin", &listens) ||
        !process_read_terminal(request->json, &order.terminal, err))
        return NULL;
    if (order.tag != NULL && strlen(order.tag) > TAG_MAX_BYTES) {
        error_set(err, ERROR_INVALID_REQUEST, "`tag` may have at most %d bytes", TAG_MAX_BYTES);
        return NULL;
    }
    order.manner = MANNER_WHOLE | (listens ? MANNER_LISTENS : 0);

    OWNED_JSON config =
        json_pack("{s:O, s:O*, s:O*, s:s*}", "cmd", json_array_get(argv, 0), "args",
                  json_object_get(given, "args"), "envs", order.env, "cwd", order.cwd);
    OWNED_STRING cwd = expand_home(order.cwd != NULL ? order.cwd : "");
    OWNED_BUFFER line = { 0 };
    describe(argv, &line);
    order.cwd = cwd;
    order.code = buffer_slice(&line);
    return process_table_start(sandbox, &order, config, err);
}

void process_start(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct process *process = start(request, sandbox, &err);
    if (process != NULL)
        process_stream(request, process);
    else
        reply_error(request, &err);
}
