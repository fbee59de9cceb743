#include "sandbox/gvisor/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/gvisor/bundle.h"
#include "sandbox/layers/confine.h"
#include "sandbox/paths.h"

#define RUNSC_LOG BUNDLE "/log"

static const char *const runsc_arguments[] = {
    "runsc",
    "--rootless",
    "--ignore-cgroups", /* It is in the session's already. */
    "--network=none",
    "--overlay2=none",
    "--file-access-mounts=shared",

    /*
     * A cached file stays open, and so keeps its disk if the server deletes it: see gvisor_let_go.
     * But older runscs are slow to close one that a cell deletes unless it is cached.
     */
    "--dcache=128",
    ("--root=" BUNDLE "/state"),
    ("--debug-log=" RUNSC_LOG),
    "run",
    "--detach",
    ("--bundle=" BUNDLE),
    "warmcell",
    NULL,
};

bool keeper_confine(const struct launch_request *request, const int *cgroup_fds, struct error *err)
{
    return confine_keeper_enter(request, cgroup_fds, err) &&
           bundle_make(request->shared_memory_bytes, err) && confine_keeper_seal(err);
}

static _Noreturn void become_runsc(int link_fd, int errors_fd)
{
    int inits[] = { link_fd, open("/dev/null", O_WRONLY), errors_fd };
    if (!fd_arrange(inits, LENGTH(inits), 0))
        die("cannot prepare runsc's descriptors: %m");
    execve(ROOTFS_RUNSC, (char *const *)runsc_arguments, (char *[]){ NULL });
    dprintf(STDERR_FILENO, "cannot run runsc: %m");
    _exit(1);
}

/* No cell has run yet, so these are not a cell's words. */
static _Noreturn void give_up(const char *session, const char *why)
{
    /* When one of runsc's helpers fails, runsc itself can say only that it has gone. */
    static char log[64 * KIB];
    const char *cause =
        file_read(AT_FDCWD, RUNSC_LOG, log, sizeof log) ? strstr(log, "FATAL ERROR") : NULL;
    why = cause != NULL ? cause : why;
    die("session %s: gVisor did not start: %.*s", session, (int)strcspn(why, "\n"), why);
}

void keeper_main(int link_fd, const char *session)
{
    prctl(PR_SET_NAME, "warmcell-keeper");
    signal(SIGCHLD, SIG_DFL);
    int errors[2];
    pid_t runsc = pipe(errors) == 0 ? fork() : -1;
    if (runsc == 0)
        become_runsc(link_fd, errors[1]);
    int status;
    if (runsc < 0 || close(errors[1]) < 0 || waitpid(runsc, &status, 0) < 0)
        die("session %s: cannot start runsc: %m", session);

    /* The link's end has the server kill us, which must not come before the reason is logged. */
    if (status == 0)
        close(link_fd);
    char why[512] = "";
    if (read(errors[0], why, sizeof why - 1) > 0 || status != 0)
        give_up(session, why[0] != '\0' ? why : "runsc failed, and gave no reason");
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}
