/*
 * warmcell-sandbox: PID 1 of the namespace that holds every sandbox of one template.
 *
 * The server execs it with an empty environment, so nothing forked from here has seen a key. It
 * builds the root, keeps a launcher and a template alive, and exits when the server has gone,
 * whereupon Linux kills all the rest. It does no more than that, because its crash would too.
 *
 * Started by runsc, it is instead one sandbox's init.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/anchor/launcher.h"
#include "sandbox/control.h"
#include "sandbox/environment.h"
#include "sandbox/init/gvisor.h"
#include "sandbox/layers/rootfs.h"
#include "sandbox/reaper.h"

enum { RESTART_INTERVAL_MS = 1000 };

static char **arguments;

static _Noreturn void template_main(void)
{
    struct error err;
    if (unshare(CLONE_NEWNS) < 0 || close_range(FD_REPORTS + 1, ~0U, 0) < 0)
        die("template: cannot create a mount namespace: %m");
    if (!rootfs_for_template(&err))
        die("template: %s", err.message);

    environment_run_kernel(arguments[ARGUMENT_NAME], arguments[ARGUMENT_PRELOAD], &err);
    die("template: %s", err.message);
}

struct helper {
    const char *name;
    void (*run)(void);
    pid_t pid;
    int64_t started_us;
};

static void start_if_due(struct helper *helper)
{
    int64_t now_us = clock_now_us();
    if (helper->pid > 0 ||
        (helper->started_us != 0 && now_us - helper->started_us < RESTART_INTERVAL_MS * 1000L))
        return;
    helper->started_us = now_us;
    helper->pid = fork();
    if (helper->pid == 0)
        helper->run();
}

static void note_exit(struct helper *helper, int status)
{
    helper->pid = 0;
    bool killed = WIFSIGNALED(status);
    log_line("the %s %s %d (template \"%s\")", helper->name,
             killed ? "was killed by signal" : "exited with status",
             killed ? WTERMSIG(status) : WEXITSTATUS(status), arguments[ARGUMENT_NAME]);
}

int main(int count, char **given)
{
    arguments = given;
    if (getpid() == 1 && count == 2 && strcmp(arguments[1], GVISOR_INIT_FLAG) == 0)
        gvisor_init_main();
    if (getpid() != 1 || count <= ARGUMENT_FIRST_SOURCE)
        die("warmcell-sandbox is a part of warmcell; run `warmcell serve`");
    prctl(PR_SET_NAME, "warmcell-anchor");
    setsid(); /* Ctrl-C in the server's terminal is for the server alone. */
    umask(022);

    struct error err;
    if (!rootfs_build(FD_FIRST_SOURCE, &arguments[ARGUMENT_FIRST_SOURCE], &err))
        die("cannot build the sandboxes' root: %s", err.message);
    if (close_range(FD_FIRST_SOURCE, ~0U, 0) < 0)
        die("cannot close descriptors: %m");

    /* No kernel can be forked into gVisor. */
    bool for_gvisor = strcmp(arguments[ARGUMENT_ISOLATION], ANCHOR_FOR_GVISOR) == 0;
    struct helper helpers[] = {
        { .name = "launcher", .run = for_gvisor ? launcher_main_gvisor : launcher_main },
        { .name = "template", .run = template_main },
    };
    size_t helper_count = for_gvisor ? 1 : LENGTH(helpers);
    struct pollfd waits[] = { { FD_REPORTS, POLLRDHUP, 0 }, { reaper_open(), POLLIN, 0 } };
    while (waits[0].revents == 0) {
        int status;
        for (pid_t pid; (pid = reaper_wait_and_report(waits[1].fd, &status)) != 0;)
            for (size_t i = 0; i < helper_count; i++)
                if (helpers[i].pid == pid)
                    note_exit(&helpers[i], status);

        bool all_running = true;
        for (size_t i = 0; i < helper_count; i++) {
            start_if_due(&helpers[i]);
            all_running &= helpers[i].pid > 0;
        }
        poll(waits, LENGTH(waits), all_running ? -1 : RESTART_INTERVAL_MS / 4);
    }
    return 0;
}
