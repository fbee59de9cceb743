#include "sandbox/host/outer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/layers/identity.h"

/* Only over the outer user namespace, which owns nothing of the host's. */
static const uint64_t HELPER_CAPABILITIES = CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_SYS_CHROOT) |
                                            CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_NET_ADMIN);

/* Sessions can `chmod 000` their files. */
static const uint64_t SERVER_CAPABILITIES = CAPABILITY(CAP_DAC_OVERRIDE);

/*
 * The janitor keeps the starting privileges, because only they can remove the top cgroup, and it
 * outlives a killed server. It takes no input but end-of-file. It shares the state folder's lock,
 * so that the next server cannot make the same cgroups while it is removing them.
 */
static bool start_janitor(struct outer *outer, int lock_fd, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || (outer->janitor = fork()) < 0)
        return fail_errno(err, "cannot start the janitor");
    if (outer->janitor > 0) {
        close(ends[0]);
        outer->janitor_fd = ends[1];
        return true;
    }

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "warmcell-janitor");
    int kept[2 + CONTROLLER_COUNT] = { ends[0], lock_fd };
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        kept[2 + i] = outer->cgroups.of[i].own_fd;
        outer->cgroups.of[i].own_fd = 5 + i;
    }
    char byte;
    if (fd_arrange(kept, LENGTH(kept), 3) && read(3, &byte, 1) == 0)
        cgroup_tree_remove(&outer->cgroups);
    _exit(0);
}

static bool explain_namespace_failure(struct error *err)
{
    struct error cause = *err;
    const char *remedy =
        "Allow them with `sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`"
        ". In a container, its seccomp profile must allow them; in a chroot they never work";
    if (cgroup_read_number(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
                           NULL) == 1)
        remedy = "AppArmor restricts them here: install the profile in deploy/apparmor, as its "
                 "first lines explain";
    return fail(err, ERROR_INTERNAL, "%.200s. Sandboxes need user namespaces. %s", cause.message,
                remedy);
}

static bool enter_user_namespace(int clone_flags, struct error *err)
{
    /* Leave the server's user half of the host's inotify allowance for other programs. */
    static const char *const shared[] = { "/proc/sys/user/max_inotify_instances",
                                          "/proc/sys/user/max_inotify_watches" };
    int64_t allowance[LENGTH(shared)];
    for (size_t i = 0; i < LENGTH(shared); i++)
        allowance[i] = cgroup_read_number(AT_FDCWD, shared[i], NULL);

    if (!identity_enter_namespace(clone_flags, err))
        return explain_namespace_failure(err);
    for (size_t i = 0; i < LENGTH(shared); i++)
        if (!file_write(AT_FDCWD, shared[i], "%" PRId64, allowance[i] / 2))
            return fail_errno(err, "cannot write %s", shared[i]) || explain_namespace_failure(err);
    return true;
}

/* As detached mounts, so that they stay in reach of a user who could not follow their paths. */
static bool open_sources(const struct namespaces_config *config, int *fds, struct error *err)
{
    OWNED_STRING kernel = xasprintf("%s/warmcell-kernel", config->program_folder);
    OWNED_STRING shell = xasprintf("%s/warmcell-kernel.zip", config->program_folder);
    const char *paths[SOURCE_COUNT] = {
        [SOURCE_SESSIONS] = config->sessions_folder,
        [SOURCE_PYTHON_ENV] = config->python_env,
        [SOURCE_KERNEL] = kernel,
        [SOURCE_SHELL] = shell,
    };
    for (int i = 0; i < SOURCE_COUNT; i++) {
        fds[i] =
            open_tree(AT_FDCWD, paths[i],
                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
        if (fds[i] < 0 && errno == EPERM)
            return fail_errno(err, "cannot make mounts") || explain_namespace_failure(err);
        if (fds[i] < 0)
            return fail(err, ERROR_INTERNAL, "cannot use %s: %m. `./run build` makes it", paths[i]);
    }
    return true;
}

static _Noreturn void become_anchor(const int *fds, size_t count)
{
    struct error err;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        !fd_arrange(fds, count, FD_REPORTS))
        die("cannot prepare the anchor's descriptors: %m");
    if (!identity_pass_on(HELPER_CAPABILITIES, &err))
        die("%s", err.message);

    /* Blocked and ignored signals would pass all the way down to cells. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    fexecve(FD_ANCHOR_END, (char *[]){ "warmcell-sandbox", NULL }, (char *[]){ NULL });
    die("cannot run warmcell-sandbox: %m");
}

/* `fds` are the anchor's from FD_REPORTS on, and then its program. The sockets are made here. */
static bool start_anchor(struct outer *outer, int *fds, size_t count, struct error *err)
{
    int *ours[] = { &outer->reports_fd, &outer->launch_fd };
    for (size_t i = 0; i < LENGTH(ours); i++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            return fail_errno(err, "cannot create a socket pair");
        *ours[i] = ends[0];
        fds[i] = ends[1];
    }

    outer->anchor =
        (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, NULL, NULL, NULL, NULL);
    if (outer->anchor == 0)
        become_anchor(fds, count);
    return outer->anchor > 0 || fail_errno(err, "cannot create a PID namespace") ||
           explain_namespace_failure(err);
}

static bool enter_outer_namespace(struct outer *outer, const struct namespaces_config *config,
                                  struct error *err)
{
    int fds[FD_ANCHOR_END - FD_REPORTS + 1];
    for (size_t i = 0; i < LENGTH(fds); i++)
        fds[i] = -1;
    int *sources = &fds[FD_FIRST_SOURCE - FD_REPORTS];

    OWNED_STRING program = xasprintf("%s/warmcell-sandbox", config->program_folder);
    fds[LENGTH(fds) - 1] = open(program, O_PATH | O_CLOEXEC);
    if (fds[LENGTH(fds) - 1] < 0)
        return fail(err, ERROR_INTERNAL, "cannot use %s: %m. `./run build` makes it", program);

    /* Root can make mounts only before it changes user; anyone else, only in the namespace. */
    bool ok = geteuid() == 0
                  ? open_sources(config, sources, err) &&
                        identity_leave_root(config->uid, config->gid, err) &&
                        enter_user_namespace(0, err)
                  : enter_user_namespace(CLONE_NEWNS, err) && open_sources(config, sources, err);
    ok = ok && start_anchor(outer, fds, LENGTH(fds), err);
    fd_drop_all(fds, LENGTH(fds));
    return ok;
}

bool outer_start(struct outer *outer, const struct namespaces_config *config, struct error *err)
{
    *outer = (struct outer){ .reports_fd = -1, .launch_fd = -1, .janitor_fd = -1 };
    if (!cgroup_tree_find(&outer->cgroups, config->instance, err))
        return false;

    /* The janitor comes second: on v2 it must be born in the leaf. */
    if (!cgroup_tree_create(&outer->cgroups, config->uid, config->gid, config->memory_reserve_bytes,
                            err) ||
        !start_janitor(outer, config->lock_fd, err)) {
        cgroup_tree_remove(&outer->cgroups);
        return false;
    }
    return enter_outer_namespace(outer, config, err) &&
           identity_keep_only(SERVER_CAPABILITIES, err) &&
           (prctl(PR_SET_DUMPABLE, 0UL) == 0 || fail_errno(err, "cannot forbid core dumps"));
}

void outer_stop(struct outer *outer)
{
    if (outer->anchor > 0) {
        kill(outer->anchor, SIGKILL);
        waitpid(outer->anchor, NULL, 0);
    }
    fd_drop(&outer->reports_fd);
    fd_drop(&outer->launch_fd);
    fd_drop(&outer->janitor_fd);
    if (outer->janitor > 0)
        waitpid(outer->janitor, NULL, 0);
}
