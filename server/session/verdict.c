#include "server/session/verdict.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "server/limits/limits.h"

static const struct {
    const char *status, *error;
} names[] = {
    [STATUS_OK] = { "ok", NULL },
    [STATUS_ERROR] = { "error", NULL },
    [STATUS_TIMEOUT] = { "timeout", "TimeoutError" },
    [STATUS_INTERRUPTED] = { "interrupted", "KeyboardInterrupt" },
    [STATUS_OUT_OF_MEMORY] = { "out_of_memory", "MemoryError" },
    [STATUS_OUT_OF_DISK] = { "out_of_disk", "DiskLimitError" },
    [STATUS_CRASHED] = { "crashed", "KernelCrashed" },
    [STATUS_QUEUED] = { "queued", NULL },
    [STATUS_RUNNING] = { "running", NULL },
};

const char *verdict_status_name(enum execution_status status)
{
    return names[status].status;
}

const char *verdict_fate_name(enum fate fate)
{
    static const char *const fates[FATE_COUNT] = { "kept", "restored", "rolled_back", "restored",
                                                   "reset" };
    return fates[fate];
}

static enum execution_status decide(const struct execution *execution,
                                    const struct circumstances *known)
{
    bool died = execution_died(execution);

    /* A stop that reached the sandbox after the cell had ended changed nothing. */
    bool stopped = execution->stop != STOP_NONE &&
                   ((execution->end_flags & END_STOPPED) != 0 || !execution->ended);

    if (execution->stop == STOP_DISK)
        return STATUS_OUT_OF_DISK;
    if ((execution->end_flags & END_TIMED_OUT) != 0 || (known->overdue && !stopped))
        return STATUS_TIMEOUT;
    if (stopped)
        return STATUS_INTERRUPTED;
    if ((execution->end_flags & END_OVER_MEMORY) != 0 ||
        (known->refusals.memory_kills > 0 && (died || execution->failed)))
        return STATUS_OUT_OF_MEMORY;
    if (died)
        return STATUS_CRASHED;
    if (!execution->failed)
        return STATUS_OK;
    return execution->cause == CAUSE_MEMORY ? STATUS_OUT_OF_MEMORY
           : execution->cause == CAUSE_DISK ? STATUS_OUT_OF_DISK
                                            : STATUS_ERROR;
}

static void describe_crash(const struct execution *execution, const struct circumstances *known,
                           struct buffer *out)
{
    int status = execution->wait_status;
    if (known->sandbox_fate != NULL)
        buffer_printf(out, "The session's sandbox failed: %s.", known->sandbox_fate);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        buffer_puts(out,
                    "The kernel was killed by signal 9 (Killed), but not for its memory. A cell "
                    "causes that by closing descriptors that are not its own, or by calling exec.");
    else if (WIFSIGNALED(status))
        buffer_printf(out, "The kernel was killed by signal %d (%s).", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else
        buffer_printf(out, "The kernel exited with status %d.", WEXITSTATUS(status));
}

static void describe(const struct execution *execution, const struct circumstances *known,
                     struct buffer *out)
{
    static const char *const stops[] = {
        [STOP_SKIPPED] = "because the cell before it did not succeed",
        [STOP_INTERRUPT] = "on request",
        [STOP_PAUSE] = "because the session was paused",
        [STOP_RESTART] = "because the session was restarted",
        [STOP_SHUTDOWN] = "because the server is stopping",
        [STOP_SESSION_ENDED] = "because the session has ended",
    };
    static const char *const nouns[EXECUTION_KIND_COUNT] = { "cell", "command", "install" };
    const char *noun = nouns[execution->request.kind];
    switch (execution->status) {
    case STATUS_TIMEOUT:
        buffer_printf(out,
                      "The %s ran past its timeout of %g s and was stopped, with every process "
                      "that it started. Do less in one %s, or raise `timeout_s`.",
                      noun, execution->request.timeout_s, noun);
        break;
    case STATUS_INTERRUPTED:
        buffer_printf(out, "The %s was %s %s.", noun,
                      execution->started_us != 0 ? "interrupted" : "cancelled before it started,",
                      stops[execution->stop]);
        break;
    case STATUS_OUT_OF_MEMORY:
        buffer_printf(out,
                      "The %s ran out of memory: the session's limit is %" PRId64
                      " MiB (`limits.memory_mb`). "
                      "Work through the data in chunks, load fewer columns, or raise the limit.",
                      noun, known->settings->limits.memory_mb);
        if (known->refusals.memory_kills > 0 && known->refusals.memory_limit_hits == 0)
            buffer_puts(out,
                        " This time it was the server as a whole that ran out (memory_reserve_mb), "
                        "so a higher limit will not help; trying later may.");
        break;
    case STATUS_OUT_OF_DISK:
        buffer_printf(out,
                      "The %s ran out of disk: %s. The session's limit is %" PRId64
                      " MiB (`limits.disk_mb`) and %" PRId64
                      " files, for the workspace, /tmp and packages together. Delete files, or "
                      "raise the limit.",
                      noun,
                      execution->stop == STOP_DISK ? known->disk_problem
                      : execution->request.kind == EXECUTION_PACKAGES
                          ? "the packages do not fit"
                          : "a file reached the limit, or /dev/shm is full "
                            "(max_shm_mb, and half of `limits.memory_mb`)",
                      known->settings->disk_mb, limits.max_files);
        break;
    default:
        describe_crash(execution, known, out);
    }
}

static void describe_variables(const struct execution *execution, struct buffer *out)
{
    static const char *const after_death[FATE_COUNT] = {
        [FATE_KEPT] = " The variables are kept.",
        [FATE_RESTORED] = " The variables were restored from disk.",
        [FATE_ROLLED_BACK] =
            " The variables were rolled back to what they were before this cell; files were not.",
        [FATE_RESTORED_EARLIER] = (" The variables were restored as they were at the last pause or "
                                   "fork: what cells did to them since is lost, and files remain."),
        [FATE_RESET] =
            " The kernel was reset: all variables and imports are gone, and files remain.",
    };
    bool ran = execution->count > 0;
    if (execution->stop == STOP_SESSION_ENDED || (!ran && execution->fate < FATE_RESTORED_EARLIER))
        return;
    if (ran && !execution_died(execution) && execution->fate < FATE_RESTORED_EARLIER)
        buffer_puts(out, after_death[FATE_KEPT]);
    else
        buffer_puts(out, after_death[execution->fate]);
    if (execution->lost.length > 0)
        buffer_puts(out, " Those in `lost_variables` did not come back; make them again.");
}

static void append_sentence(struct text *text, const char *sentence)
{
    buffer_puts(text->tail.length > 0 || text->cut_chars > 0 ? &text->tail : &text->head, sentence);
}

/* The usual exception for this is only "Resource temporarily unavailable". */
static void mention_process_limit(struct execution *execution, const struct settings *settings)
{
    OWNED_STRING hint =
        xasprintf(" (The session reached its limit of %" PRId64 " processes and threads, "
                  "`limits.processes`. Start fewer, end some, or restart the session.)",
                  settings->limits.processes);
    append_sentence(&execution->error[ERROR_MESSAGE], hint);
}

static void mention_refusal(struct execution *execution)
{
    struct text *message = &execution->error[ERROR_MESSAGE];
    OWNED_STRING hint = xasprintf(" (A connection failed: %s.)", execution->last_refusal.data);
    if (strstr(buffer_slice(&message->head).data, execution->last_refusal.data) == NULL)
        append_sentence(message, hint);
}

/* pip's own error is about the network, or a read-only folder. */
static void mention_installs(struct execution *execution)
{
    if (strstr(buffer_slice(&execution->source).data, "pip install") != NULL)
        append_sentence(&execution->error[ERROR_MESSAGE],
                        " (pip cannot add to the environment. Ask for a package with POST "
                        "/v1/sessions/{id}/packages, or MCP's install_packages.)");
}

/* Gives a command that did not exit with 0 the error that a cell would have from Python. */
static void note_exit(struct execution *execution)
{
    int status = execution->wait_status;
    struct text *error = execution->error;
    execution->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    execution->failed = execution->exit_code != 0;
    execution->cause = execution->exit_code == 128 + SIGXFSZ ? CAUSE_DISK : CAUSE_ORDINARY;
    if (!execution->failed)
        return;
    buffer_puts(&error[ERROR_NAME].head, "CommandFailed");
    if (WIFSIGNALED(status))
        buffer_printf(&error[ERROR_MESSAGE].head, "The command was killed by signal %d (%s).",
                      WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        buffer_printf(&error[ERROR_MESSAGE].head, "The command exited with status %d.",
                      execution->exit_code);
}

void verdict_give(struct execution *execution, const struct circumstances *circumstances)
{
    transcript_finish(&execution->transcript);
    execution->prompt = PROMPT_NONE;
    if (execution->request.kind == EXECUTION_COMMAND && execution->ended)
        note_exit(execution);
    execution->status = decide(execution, circumstances);
    if (execution->status == STATUS_ERROR && circumstances->refusals.forks > 0)
        mention_process_limit(execution, circumstances->settings);
    if (execution->status == STATUS_ERROR && execution->last_refusal.length > 0)
        mention_refusal(execution);
    if (execution->status == STATUS_ERROR &&
        (execution->request.kind == EXECUTION_COMMAND || (execution->request.manner & MANNER_BASH)))
        mention_installs(execution);
    const char *name = execution->stop == STOP_SKIPPED ? "Skipped" : names[execution->status].error;
    struct text *error = execution->error;
    if (name != NULL) {
        text_drop(&error[ERROR_NAME]);
        text_drop(&error[ERROR_MESSAGE]);
        buffer_puts(&error[ERROR_NAME].head, name);
        describe(execution, circumstances, &error[ERROR_MESSAGE].head);
        describe_variables(execution, &error[ERROR_MESSAGE].head);
    }

    /* Python's own traceback, if there is one, shows where the cell was. */
    if (execution->status != STATUS_OK && error[ERROR_TRACEBACK].head.length == 0)
        buffer_printf(&error[ERROR_TRACEBACK].head, "%s: %s",
                      buffer_slice(&error[ERROR_NAME].head).data,
                      buffer_slice(&error[ERROR_MESSAGE].head).data);
}
