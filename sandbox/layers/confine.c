#include "sandbox/layers/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/layers/identity.h"
#include "sandbox/layers/landlock.h"
#include "sandbox/layers/rootfs.h"
#include "sandbox/layers/syscalls.h"

/* Besides the PID and user namespaces. */
enum { NAMESPACES = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS };

/* Linux counts these per host user, so one session could use up everyone's. */
static const struct {
    const char *path;
    int most;
} user_limits[] = {
    { "/proc/sys/user/max_user_namespaces", 0 },
    { "/proc/sys/user/max_inotify_instances", 4 },
    { "/proc/sys/user/max_inotify_watches", 8192 },
};

static const struct {
    int resource;
    rlim_t most;
} process_limits[] = {
    { RLIMIT_CORE, 1 }, /* Unlike 0, this also keeps dumps from the host's crash handler. */
    { RLIMIT_SIGPENDING, 1024 }, { RLIMIT_MEMLOCK, 1 * MIB }, { RLIMIT_MSGQUEUE, 0 },
    { RLIMIT_NICE, 0 },          { RLIMIT_RTPRIO, 0 },
};

static bool join_cgroups(const int *fds, struct error *err)
{
    size_t count = fd_count(fds, CGROUP_MAX_FDS);
    if (count == 0)
        return fail(err, ERROR_INTERNAL, "no cgroup was given");
    for (size_t i = 0; i < count; i++)
        if (!fd_write_all(fds[i], "0", 1))
            return fail_errno(err, "cannot join the sandbox's cgroup");
    return true;
}

static bool create_namespaces(struct error *err)
{
    static const char name[] = "warmcell";
    if (unshare(NAMESPACES) < 0)
        return fail_errno(err, "cannot create namespaces (see the limits in /proc/sys/user)");
    if (sethostname(name, strlen(name)) < 0 || setdomainname("", 0) < 0)
        return fail_errno(err, "cannot set the host name");

    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    OWNED_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return (fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &loopback) == 0) ||
           fail_errno(err, "cannot bring up the loopback interface");
}

static bool enter_workspace(struct error *err)
{
    return chdir(ROOTFS_WORKSPACE) == 0 || fail_errno(err, "cannot enter the workspace");
}

static bool limit_user(struct error *err)
{
    for (size_t i = 0; i < LENGTH(user_limits); i++)
        if (!file_write(AT_FDCWD, user_limits[i].path, "%d", user_limits[i].most))
            return fail_errno(err, "cannot write %s", user_limits[i].path);
    return true;
}

static bool limit_process(struct error *err)
{
    for (size_t i = 0; i < LENGTH(process_limits); i++) {
        struct rlimit limit;
        if (getrlimit(process_limits[i].resource, &limit) < 0)
            return fail_errno(err, "cannot read a resource limit");
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, process_limits[i].most);
        if (setrlimit(process_limits[i].resource, &limit) < 0)
            return fail_errno(err, "cannot set a resource limit");
    }
    return setsid() >= 0 || fail_errno(err, "cannot start a process group");
}

/* Other processes of the same user can look into one that is dumpable, through /proc. */
static bool set_inspectable(bool inspectable, struct error *err)
{
    return prctl(PR_SET_DUMPABLE, (unsigned long)inspectable) == 0 ||
           fail_errno(err, "cannot set the dumpable flag");
}

bool confine_init(const struct launch_request *request, const int *cgroup_fds,
                  const struct sock_fprog *filter, struct error *err)
{
    /*
     * Cgroups come first, so that the session pays for its namespaces. The user namespace comes
     * last: the others then belong to the outer one, and no capability inside can change them.
     * Init gets no Landlock, which would keep it from inspecting and signalling the kernels.
     */
    return join_cgroups(cgroup_fds, err) && create_namespaces(err) &&
           rootfs_for_session(request->folder, request->shared_memory_bytes, err) &&
           enter_workspace(err) && identity_enter_namespace(0, err) && limit_user(err) &&
           limit_process(err) && set_inspectable(false, err) && identity_keep_only(0, err) &&
           syscalls_restrict(filter, err);
}

bool confine_keeper_enter(const struct launch_request *request, const int *cgroup_fds,
                          struct error *err)
{
    /* runsc mounts a /proc of its own, which Linux allows only with a whole one in sight. */
    return join_cgroups(cgroup_fds, err) && create_namespaces(err) &&
           rootfs_for_session(request->folder, 1 * MIB, err) && rootfs_unmask_proc(err);
}

bool confine_keeper_seal(struct error *err)
{
    return identity_enter_as_root(CLONE_NEWNS, err) && limit_process(err) &&
           set_inspectable(false, err);
}

bool confine_gvisor_init(const struct sock_fprog *filter, struct error *err)
{
    /* runsc shows the session's files as root's, and the user namespace makes them the user's. */
    return enter_workspace(err) && identity_enter_namespace(0, err) &&
           set_inspectable(false, err) && identity_keep_only(0, err) &&
           syscalls_restrict(filter, err);
}

/* When memory or CPU runs short, user code must suffer before init, which has to stop it. */
static bool yield_to_init(struct error *err)
{
    enum { NICEST = 19 };
    return (file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000") &&
            setpriority(PRIO_PROCESS, 0, NICEST) == 0) ||
           fail_errno(err, "cannot lower its priority");
}

/* See struct launch_reply. Init's death ends the wait too, but then no cell can reach a kernel. */
static bool await_init(int door_fd, struct error *err)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ door_fd, CONFINE_INIT_IS_READY, 0 }, 1, -1)) ==
               1 ||
           fail_errno(err, "cannot wait for init");
}

/* Too early, this would fail: nobody can join the user namespace that they are in already. */
static bool join_namespaces(int init_pidfd, struct error *err)
{
    if (setns(init_pidfd, NAMESPACES | CLONE_NEWUSER) < 0)
        return fail_errno(err, "cannot join the sandbox's namespaces");
    return enter_workspace(err);
}

bool confine_kernel_begin(const int *fds, struct error *err)
{
    /* An earlier kernel's processes may be watching: stay closed to them until sealed. */
    return join_cgroups(fds + REQUEST_FIRST_CGROUP_FD, err) && yield_to_init(err) &&
           set_inspectable(false, err);
}

bool confine_kernel_enter(const int *fds, struct error *err)
{
    return await_init(fds[SPAWN_FD_DOOR], err) && join_namespaces(fds[SPAWN_FD_INIT], err) &&
           limit_process(err);
}

/*
 * Linux counts descriptors in transit per host user, and refuses a sender whose own limit is below
 * the count. So cells get well under what we have, and only once we have sent ours.
 */
static bool limit_descriptors(struct error *err)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_errno(err, "cannot read the limit on open files");
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max / 4, CONFINE_MAX_DESCRIPTORS);
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 || fail_errno(err, "cannot limit open files");
}

bool confine_kernel_seal(const struct sock_fprog *filter, struct error *err)
{
    return limit_descriptors(err) && identity_keep_only(0, err) && landlock_restrict(err) &&
           syscalls_restrict(filter, err) && set_inspectable(true, err);
}

bool confine_command(struct error *err)
{
    return (setsid() >= 0 || fail_errno(err, "cannot start a process group")) &&
           set_inspectable(true, err) && yield_to_init(err) && limit_descriptors(err) &&
           landlock_restrict(err);
}

void confine_soft_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = MIN(value, limit.rlim_max);
        setrlimit(resource, &limit);
    }
}
