#include "server/e2b/process_end.h"

#include <ctype.h>
#include <signal.h>
#include <sys/wait.h>

/* As Go prints a wait status. */
static char *status_text(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return xasprintf("exit status %d", WEXITSTATUS(wait_status));
    const char *name = strsignal(WTERMSIG(wait_status));
    return xasprintf("signal: %c%s", tolower((unsigned char)name[0]), name + 1);
}

static const char *explanation(const struct execution *execution)
{
    return buffer_slice(&execution->error[ERROR_MESSAGE].head).data;
}

json_t *process_end_event(const struct execution *execution)
{
    /* One that was stopped has failed, even if it caught the signal and left with 0. */
    bool ordinary = execution->status == STATUS_OK || execution->status == STATUS_ERROR;
    bool by_itself = ordinary || (execution->ended && execution->stop == STOP_NONE &&
                                  execution->status != STATUS_TIMEOUT);
    int wait_status = by_itself ? execution->wait_status : W_EXITCODE(0, SIGKILL);
    bool exited = !WIFSIGNALED(wait_status);
    OWNED_STRING status = status_text(wait_status);
    json_t *error = execution->status == STATUS_OK
                        ? NULL
                        : fields_repaired_text(ordinary ? status : explanation(execution));
    return json_pack("{s:{s:{s:i, s:b, s:s, s:o*}}}", "event", "end", "exitCode",
                     exited ? WEXITSTATUS(wait_status) : -1, "exited", exited, "status", status,
                     "error", error);
}

bool process_end_check(const struct execution *execution, struct error *err)
{
    bool cut_short = execution->status == STATUS_INTERRUPTED;
    if (cut_short && (execution->stop == STOP_SESSION_ENDED || execution->stop == STOP_PAUSE))
        return fail(err, ERROR_SESSION_ENDED, "it %s while this ran",
                    execution->stop == STOP_PAUSE ? "was paused" : "ended");
    if ((cut_short && execution->stop == STOP_SHUTDOWN) || execution->pid == 0)
        return fail(err, ERROR_UNAVAILABLE, "%s", explanation(execution));
    return true;
}
