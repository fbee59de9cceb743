#include "sandbox/host/outer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/log_relay.h"
#include "sandbox/layers/identity.h"
#include "sandbox/paths.h"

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

/* What an anchor is started with. */
enum { MAX_SOURCES = 9 + TEMPLATE_DATA_MAX };
struct provisions {
    char *arguments[ARGUMENT_FIRST_SOURCE + MAX_SOURCES + 1];
    int fds[FD_FIRST_SOURCE - FD_REPORTS + MAX_SOURCES +
            1]; /* From FD_REPORTS on, and then its program. */
    size_t source_count;
};

static int *source_fds(struct provisions *provisions)
{
    return &provisions->fds[FD_FIRST_SOURCE - FD_REPORTS];
}

/* As a detached mount, so that it stays in reach of a user who could not follow its path. */
static bool add_source(struct provisions *provisions, const char *path, const char *place,
                       struct error *err)
{
    int fd = open_tree(AT_FDCWD, path,
                       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
    if (fd < 0 && errno == EPERM)
        return fail_errno(err, "cannot make mounts") || explain_namespace_failure(err);
    if (fd < 0)
        return fail(err, ERROR_INTERNAL, "cannot use %s: %m. `./run build` makes it", path);
    source_fds(provisions)[provisions->source_count] = fd;
    provisions->arguments[ARGUMENT_FIRST_SOURCE + provisions->source_count++] = xstrdup(place);
    return true;
}

/* Without runsc the anchor still starts, and no sandbox of its does. */
static bool provide_gvisor(struct provisions *provisions, const struct namespaces_config *config,
                           struct error *err)
{
    OWNED_STRING init = xasprintf("%s/warmcell-sandbox", config->program_folder);
    if (!add_source(provisions, init, ROOTFS_INIT, err))
        return false;
    if (config->runsc == NULL)
        return true;

    /* Later releases keep their other programs beside it. */
    int folder_length = (int)(strrchr(config->runsc, '/') - config->runsc);
    OWNED_STRING beside = xasprintf("%.*s/gvisor-bin", folder_length, config->runsc);
    OWNED_STRING parts = realpath(beside, NULL);
    return add_source(provisions, config->runsc, ROOTFS_RUNSC, err) &&
           (parts == NULL || add_source(provisions, parts, ROOTFS_RUNSC_PARTS, err));
}

static bool provide(struct provisions *provisions, const struct namespaces_config *config,
                    const struct template *template, struct error *err)
{
    OWNED_STRING kernel = xasprintf("%s/warmcell-kernel.so", config->program_folder);
    OWNED_STRING shell = xasprintf("%s/warmcell-kernel.zip", config->program_folder);
    provisions->arguments[0] = xstrdup("warmcell-sandbox");
    provisions->arguments[ARGUMENT_NAME] = xstrdup(template->name);
    provisions->arguments[ARGUMENT_PRELOAD] =
        xstrdup(template->preload != NULL ? template->preload : "");
    bool for_gvisor = template->isolation == ISOLATION_GVISOR;
    provisions->arguments[ARGUMENT_ISOLATION] = xstrdup(for_gvisor ? ANCHOR_FOR_GVISOR : "");
    bool ok = add_source(provisions, config->sessions_folder, ROOTFS_SESSIONS, err) &&
              (!for_gvisor || provide_gvisor(provisions, config, err)) &&
              add_source(provisions, template->python_env, ROOTFS_PYTHON_ENV, err) &&
              add_source(provisions, kernel, ROOTFS_KERNEL, err) &&
              add_source(provisions, shell, ROOTFS_SHELL, err) &&
              (config->authorities == NULL ||
               add_source(provisions, config->authorities, ROOTFS_AUTHORITIES, err)) &&
              (template->warm_up == NULL ||
               add_source(provisions, template->warm_up, ROOTFS_WARM_UP, err));
    for (size_t i = 0; ok && i < template->data_count; i++) {
        OWNED_STRING place = xasprintf(ROOTFS_DATA "/%s", template->data[i].name);
        ok = add_source(provisions, template->data[i].path, place, err);
    }
    return ok;
}

static bool provide_all(struct provisions *provisions, const struct namespaces_config *config,
                        struct error *err)
{
    for (size_t i = 0; i < config->template_count; i++)
        if (!provide(&provisions[i], config, &config->templates[i], err))
            return false;
    return true;
}

static void drop_provisions(struct provisions *provisions)
{
    fd_drop_all(source_fds(provisions), provisions->source_count);
    for (size_t i = 0; i < LENGTH(provisions->arguments); i++)
        free(provisions->arguments[i]);
}

static _Noreturn void become_anchor(const struct provisions *provisions)
{
    int program_fd = FD_FIRST_SOURCE + (int)provisions->source_count;
    struct error err;
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(log_relay_fd(), STDOUT_FILENO) < 0 ||
        !fd_arrange(provisions->fds, (size_t)program_fd - FD_REPORTS + 1, FD_REPORTS))
        die("cannot prepare the anchor's descriptors: %m");
    if (!identity_pass_on(HELPER_CAPABILITIES, &err))
        die("%s", err.message);

    /* Blocked and ignored signals would pass all the way down to cells. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    if (dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
        fexecve(program_fd, provisions->arguments, (char *[]){ NULL });
    die("cannot run warmcell-sandbox: %m");
}

static bool start_anchor(struct anchor *anchor, struct provisions *provisions, int program_fd,
                         struct error *err)
{
    OWNED_FD reports = -1;
    OWNED_FD requests = -1;
    *anchor = (struct anchor){ .reports_fd = -1, .launch_fd = -1 };
    if (!socket_pair(SOCK_SEQPACKET, &anchor->reports_fd, &reports) ||
        !socket_pair(SOCK_SEQPACKET, &anchor->launch_fd, &requests))
        return fail_errno(err, "cannot create a socket pair");
    provisions->fds[0] = reports;
    provisions->fds[FD_LAUNCH_REQUESTS - FD_REPORTS] = requests;
    source_fds(provisions)[provisions->source_count] = program_fd;

    anchor->pid =
        (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, NULL, NULL, NULL, NULL);
    if (anchor->pid == 0)
        become_anchor(provisions);
    return anchor->pid > 0 || fail_errno(err, "cannot create a PID namespace") ||
           explain_namespace_failure(err);
}

static bool enter_outer_namespace(struct outer *outer, const struct namespaces_config *config,
                                  struct error *err)
{
    OWNED_STRING program = xasprintf("%s/warmcell-sandbox", config->program_folder);
    OWNED_FD program_fd = open(program, O_PATH | O_CLOEXEC);
    if (program_fd < 0)
        return fail(err, ERROR_INTERNAL, "cannot use %s: %m. `./run build` makes it", program);

    /* Root can make mounts only before it changes user; anyone else, only in the namespace. */
    struct provisions provisions[TEMPLATES_MAX] = { 0 };
    bool ok = geteuid() == 0
                  ? provide_all(provisions, config, err) &&
                        identity_leave_root(config->uid, config->gid, err) &&
                        enter_user_namespace(0, err)
                  : enter_user_namespace(CLONE_NEWNS, err) && provide_all(provisions, config, err);
    for (size_t i = 0; i < config->template_count; i++) {
        ok = ok &&
             start_anchor(&outer->anchors[outer->anchor_count++], &provisions[i], program_fd, err);
        drop_provisions(&provisions[i]);
    }
    return ok;
}

bool outer_start(struct outer *outer, const struct namespaces_config *config, struct error *err)
{
    *outer = (struct outer){ .janitor_fd = -1 };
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
    for (struct anchor *anchor = outer->anchors; anchor < &outer->anchors[outer->anchor_count];
         anchor++) {
        if (anchor->pid > 0 && kill(anchor->pid, SIGKILL) == 0)
            waitpid(anchor->pid, NULL, 0);
        fd_drop(&anchor->reports_fd);
        fd_drop(&anchor->launch_fd);
    }
    fd_drop(&outer->janitor_fd);
    if (outer->janitor > 0)
        waitpid(outer->janitor, NULL, 0);
}
