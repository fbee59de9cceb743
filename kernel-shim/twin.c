/*
 * Cells must not be able to notice a twin, so it is init's child, not the kernel's. The process in
 * between, its maker, borrows the kernel's memory, which saves a second fork, and has no exit
 * signal, which hides it from wait(). The kernel is suspended for as long as the maker lives.
 */
#include "kernel-shim/twin.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "kernel-shim/channel.h"
#include "kernel-shim/descriptors.h"
#include "kernel-shim/hot_pages.h"
#include "kernel-shim/interpreter.h"
#include "sandbox/init/processes.h"
#include "sandbox/layers/confine.h"

struct order {
    pid_t kernel;
    int channel_fd;
    bool run_fork_handlers;

    /*
     * A twin is born on the maker's stack. Not a jmp_buf: a fortified longjmp aborts on the way to
     * a lower address, and under gVisor either stack may be the lower.
     */
    ucontext_t kernel_stack;
    volatile bool is_twin;
};

static int make(void *argument)
{
    struct order *order = argument;

    /* A twin starts out with the name and the session: pkill and killpg must already miss it. */
    prctl(PR_SET_NAME, "warmcell-twin");
    if (setsid() < 0 || !channel_switch(order->channel_fd) || !descriptors_detach(order->kernel))
        _exit(1);
    pid_t pid = order->run_fork_handlers ? fork() : _Fork();
    if (pid == 0) {
        order->is_twin = true;
        setcontext(&order->kernel_stack);
    }
    if (pid > 0)
        channel_announce_twin(pid);
    _exit(0); /* With any thread that a fork handler has started here, or the kernel would wait. */
}

/* Returns true in the twin. */
static bool split(struct order *order)
{
    static _Alignas(16) char stack[256 * KIB];
    if (getcontext(&order->kernel_stack) < 0 || order->is_twin)
        return order->is_twin;
    pid_t maker = clone(make, stack + sizeof stack, CLONE_VM | CLONE_VFORK, order);
    if (maker > 0)
        waitpid(maker, NULL, __WCLONE);
    return false;
}

static void take_over(const sigset_t *blocked)
{
    while (sigtimedwait(blocked, NULL, &(struct timespec){ 0 }) > 0)
        continue; /* They were meant for the kernel, or for nobody. */
    setsid();
    prctl(PR_SET_NAME, "python");
    descriptors_reattach();
    interpreter_wake();
}

void twin_fork(int channel_fd)
{
    struct order order = { .kernel = getpid(), .channel_fd = channel_fd };
    order.run_fork_handlers = interpreter_before_twin();

    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);
    int adopts_orphans = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
    prctl(PR_SET_CHILD_SUBREAPER, 0UL);
    struct rlimit tag = { 0 };
    getrlimit(RLIMIT_RSS, &tag);
    confine_soft_limit(RLIMIT_RSS, TAG_TWIN);

    bool is_twin = split(&order);
    if (is_twin) {
        channel_await_waking();
        take_over(&all);
    } else {
        close(channel_fd);
    }

    confine_soft_limit(RLIMIT_RSS, tag.rlim_cur);
    prctl(PR_SET_CHILD_SUBREAPER, (unsigned long)adopts_orphans);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    if (is_twin)
        return;
    interpreter_after_twin(!channel_has_request());
    hot_pages_copy(HOT_ALWAYS, channel_descriptor(), POLLIN);
}
