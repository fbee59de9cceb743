#include <signal.h>

#include "server/session/verdict.h"
#include "tests/unit/test.h"

static const struct ending {
    const char *status, *mention;
    bool unended, failed;
    unsigned flags;
    int wait_status;
    enum stop_reason stop;
    enum failure_cause cause;
    enum fate fate; /* If none is given, a death resets. */
    struct circumstances known;
} endings[] = {
    { "ok", "", .flags = 0 },
    { "ok", "", .stop = STOP_INTERRUPT },
    { "ok", "", .known.refusals = { 1, 1 } },
    { "error", "", .failed = true },
    { "error", "`limits.processes`", .failed = true, .known.refusals.forks = 1 },
    { "timeout", "of 2.5 s", .flags = END_TIMED_OUT, .stop = STOP_INTERRUPT },
    { "timeout", "variables are kept", .flags = END_TIMED_OUT, .failed = true },
    { "timeout", "kernel was reset", .flags = END_TIMED_OUT | END_KERNEL_DIED },
    { "timeout", "`timeout_s`", .unended = true, .known.overdue = true },
    { "interrupted", "on request", .flags = END_STOPPED, .stop = STOP_INTERRUPT },
    { "interrupted", "restarted", .unended = true, .stop = STOP_RESTART, .known.overdue = true },
    { "interrupted", "server is stopping", .unended = true, .stop = STOP_SHUTDOWN },
    { "out_of_memory", "2048 MiB", .flags = END_KERNEL_DIED, .known.refusals.memory_kills = 1 },
    { "out_of_memory", "variables are kept", .failed = true, .cause = CAUSE_MEMORY },
    { "out_of_disk", "10240 MiB", .failed = true, .cause = CAUSE_DISK },
    { "out_of_disk", "too full", .stop = STOP_DISK, .known.disk_problem = "too full" },
    { "crashed", "signal 11", .flags = END_KERNEL_DIED, .wait_status = SIGSEGV },
    { "crashed", "rolled back", .flags = END_KERNEL_DIED, .fate = FATE_ROLLED_BACK },
    { "crashed", "last pause or fork", .unended = true, .fate = FATE_RESTORED_EARLIER },
    { "timeout", "variables are kept", .flags = END_TIMED_OUT, .fate = FATE_ROLLED_BACK },
    { "out_of_memory", "2048 MiB", .flags = END_KERNEL_DIED | END_OVER_MEMORY },
    { "crashed", "status 3", .flags = END_KERNEL_DIED, .wait_status = 3 << 8 },
    { "crashed", "it melted", .unended = true, .known.sandbox_fate = "it melted" },
};

TEST_EACH(each_ending_has_its_status_and_its_explanation, LENGTH(endings))
{
    const struct ending *ending = &endings[run];
    struct error err;
    struct execution *execution =
        execution_new(&(struct execution_request){ .code = slice_of(""), .timeout_s = 2.5 }, &err);
    execution->count = 1;
    execution->ended = !ending->unended;
    execution->failed = ending->failed;
    execution->end_flags = ending->flags;
    execution->wait_status = ending->wait_status;
    execution->stop = ending->stop;
    execution->cause = ending->cause;
    execution->fate =
        ending->fate != FATE_KEPT || !execution_died(execution) ? ending->fate : FATE_RESET;

    OWNED_SETTINGS settings = settings_default();
    struct circumstances known = ending->known;
    known.settings = &settings;
    verdict_give(execution, &known);
    ck_assert_str_eq(verdict_status_name(execution->status), ending->status);
    assert_mentions(buffer_slice(&execution->error[ERROR_MESSAGE].head).data, ending->mention);
    execution_unref(execution);
}
