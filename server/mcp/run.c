/* The tools that run something in the sandbox. */
#include <sys/param.h>

#include "base/shell.h"
#include "sandbox/paths.h"
#include "server/limits/limits.h"
#include "server/mcp/call.h"
#include "server/mcp/outcome.h"
#include "server/session/packages.h"

enum { SEARCH_TIMEOUT_S = 30 };

/* TypeScript clients give up at 60 s, and a model then learns nothing of what happened. */
enum { USUAL_TIMEOUT_S = 50 };

extern const struct slice mcp_search_program; /* search.py, by way of embed.py. */

static void on_run(struct execution *execution)
{
    call_finish(execution->request.context, outcome_of_run);
}

static void on_searched(struct execution *execution)
{
    call_finish(execution->request.context, outcome_of_search);
}

/* The reference that `done` is given becomes the call's. */
static void start(struct call *call, const struct fields *arguments, struct execution_request order)
{
    order.max_output_chars = (size_t)limits.output_chars;
    order.account = call->charge.account;
    order.by = call->by;
    order.context = call;
    order.timeout_s = MIN(order.timeout_s, limits.timeout_s);
    budget_set(&call->charge, 0); /* An execution has its own. */
    if (fields_number(arguments, "timeout_s", 0, limits.max_timeout_s, &order.timeout_s)) {
        order.timeout_s = order.timeout_s > 0 ? order.timeout_s : limits.max_timeout_s;
        call->execution = order.kind == EXECUTION_PACKAGES
                              ? packages_install(call->session, arguments, order)
                              : session_execute(call->session, &order, arguments->err);
    }
    if (call->execution == NULL)
        call_fail(call, arguments->err);
}

void run_python(struct call *call, const struct fields *arguments)
{
    const char *code;
    if (tools_need_text(arguments, "code", &code))
        start(call, arguments,
              (struct execution_request){
                  .code = slice_of(code), .timeout_s = USUAL_TIMEOUT_S, .done = on_run });
    else
        call_fail(call, arguments->err);
}

void run_command(struct call *call, const struct fields *arguments)
{
    const char *command;
    if (!tools_need_text(arguments, "command", &command) ||
        (strlen(command) > ARGUMENT_MAX_BYTES &&
         !fail(arguments->err, ERROR_TOO_LARGE,
               "the command is too long; put it in a file with write_file, and run that"))) {
        call_fail(call, arguments->err);
        return;
    }
    OWNED_JSON argv = json_pack("[s, s, s]", "bash", "-c", command);
    start(call, arguments,
          (struct execution_request){ .kind = EXECUTION_COMMAND,
                                      .code = slice_of(command),
                                      .argv = argv,
                                      .input = slice_of(""),
                                      .timeout_s = USUAL_TIMEOUT_S,
                                      .done = on_run });
}

void run_install(struct call *call, const struct fields *arguments)
{
    const char *text;
    if (!tools_need_text(arguments, "requirements", &text) ||
        !tools_short_text(arguments, "requirements", &text)) {
        call_fail(call, arguments->err);
        return;
    }
    json_t *list = json_array();
    for (struct slice rest = slice_of(text), item; slice_next_item(&rest, " \t\r\n", &item);)
        json_array_append_new(list, json_stringn(item.data, item.length));
    json_object_set_new(arguments->object, "requirements", list);
    start(call, arguments,
          (struct execution_request){
              .kind = EXECUTION_PACKAGES, .timeout_s = USUAL_TIMEOUT_S, .done = on_run });
}

/* In the sandbox, where a pattern that takes for ever costs only its own session. */
void run_search(struct call *call, const struct fields *arguments)
{
    const char *pattern;
    const char *path = "";
    const char *glob = "";
    if (!tools_need_text(arguments, "pattern", &pattern) ||
        !tools_short_text(arguments, "pattern", &pattern) ||
        !tools_short_text(arguments, "path", &path) ||
        !tools_short_text(arguments, "glob", &glob)) {
        call_fail(call, arguments->err);
        return;
    }
    path = path[0] != '\0' ? path : ".";
    OWNED_STRING summary = xasprintf("# search_files for %s in %s %s", pattern, path, glob);
    OWNED_JSON argv =
        json_pack("[s, s, s, s%, s, s, s]", ROOTFS_PYTHON_ENV "/bin/python", "-ISXutf8", "-c",
                  mcp_search_program.data, mcp_search_program.length, pattern, path, glob);
    start(call, arguments,
          (struct execution_request){ .kind = EXECUTION_COMMAND,
                                      .code = slice_of(summary),
                                      .argv = argv,
                                      .input = slice_of(""),
                                      .timeout_s = SEARCH_TIMEOUT_S,
                                      .done = on_searched });
}
