#include "sandbox/init/run.h"

#include <signal.h>

bool run_is_stopping(const struct run *run)
{
    return (run->flags & (END_TIMED_OUT | END_STOPPED)) != 0;
}

static void interrupt(const struct run *run)
{
    if (!run->begun)
        return;
    if (!run->leads_group) /* A command is among the others, once it has its tag. */
        kill(run->leader, SIGINT);
    kill(run->leader, SIGCONT);
    processes_signal(&run->others, SIGINT);
}

static void on_grace_over(struct timer *timer)
{
    kill(CONTAINER_OF(timer, struct run, deadline)->leader, SIGKILL);
}

/* Once more, because system() and its like swallow a SIGINT that ends their child. */
static void on_half_grace(struct timer *timer)
{
    struct run *run = CONTAINER_OF(timer, struct run, deadline);
    interrupt(run);
    timer_start(timer, run->grace_ms / 2, on_grace_over);
}

static void stop(struct run *run, enum end_flags why)
{
    if (run_is_stopping(run))
        return;
    run->flags |= why;
    interrupt(run);
    timer_start(&run->deadline, run->grace_ms / 2, on_half_grace);
    if (run->stopping != NULL)
        run->stopping();
}

static void on_timeout(struct timer *timer)
{
    stop(CONTAINER_OF(timer, struct run, deadline), END_TIMED_OUT);
}

void run_start(struct run *run, int64_t timeout_ms)
{
    artifacts_begin(&run->artifacts);
    timer_start(&run->deadline, timeout_ms, on_timeout);
}

void run_begun(struct run *run)
{
    bool owed = !run->begun && run_is_stopping(run);
    run->begun = true;
    if (owed)
        interrupt(run);
}

void run_stop(struct run *run)
{
    stop(run, END_STOPPED);
}

void run_finish(struct run *run, int wait_status)
{
    struct link *link = run->capture.link;
    uint32_t stream = run->capture.stream;
    timer_stop(&run->deadline);
    capture_flush(&run->capture);

    /* A cell that ended by itself may leave work running in the background. */
    if (run_is_stopping(run) && run->leads_group && run->leader > 0)
        kill(-run->leader, SIGKILL);
    if (run_is_stopping(run) || (run->flags & END_KERNEL_DIED))
        processes_kill(&run->others);
    if (!artifacts_end(&run->artifacts, link, stream))
        run->flags |= END_ARTIFACTS_INCOMPLETE;

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, run->flags);
    wire_put_number(&fields, (unsigned)wait_status);
    wire_put_number(&fields, (uint64_t)run->kernel_bytes);
    link_send(link, stream, MESSAGE_END, buffer_slice(&fields));
    link_retire(link, stream);
}
