#include "sandbox/layers/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"

/*
 * Left out on purpose: mounts, namespaces, ptrace and other processes' memory, keyrings, bpf, perf,
 * io_uring and aio, userfaultfd, NUMA policy, host-wide sync, System V IPC, whose memory would
 * outlive a killed kernel, and mincore, which would show what
 * neighbours read. Also clone3, whose flags a filter cannot see: libc falls back on clone.
 */
static const char always_allowed[] =
    /* Files. */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fchdir fchmod fchmodat fchmodat2 fchown fchownat fdatasync fgetxattr "
    "flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate futimesat getcwd "
    "getdents getdents64 getxattr lchown lgetxattr link linkat listxattr llistxattr lremovexattr "
    "lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 "
    "pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
    "removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat statfs statx "
    "symlink symlinkat sync_file_range tee truncate umask unlink unlinkat utime utimensat utimes "
    "write writev "
    /* Memory. */
    "brk madvise map_shadow_stack membarrier memfd_create mlock mlock2 mlockall mmap mprotect "
    "mremap mseal msync munlock munlockall munmap "
    /* Processes and threads. */
    "arch_prctl capget execve execveat exit exit_group fork futex futex_waitv getcpu getegid "
    "geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority getresgid getresuid "
    "getrlimit getrusage getsid gettid getuid ioprio_get ioprio_set pidfd_open rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_yield set_robust_list set_tid_address setgid "
    "setpgid setregid setresgid setresuid setreuid setsid setuid vfork wait4 waitid "
    "sched_setaffinity sched_setparam sched_setscheduler setpriority "
    /* Signals and time. */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause "
    "pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd "
    "signalfd4 tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime times tkill "
    /* Waiting for events. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll pselect6 select "
    /* Sockets that exist. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown "
    /* Init applies Landlock to commands. It can only ever take rights away. */
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self "
    /* The machine. */
    "getrandom sysinfo uname";

/* Terminals, pipes and interface lists. No file system's own requests, and no TIOCSTI. */
static const unsigned long allowed_ioctls[] = {
    FIOASYNC,    FIOCLEX,    FIONBIO,        FIONCLEX,      FIONREAD,    TCFLSH,       TCGETS,
    TCSBRK,      TCSETS,     TCSETSF,        TCSETSW,       TCXONC,      TIOCGPGRP,    TIOCGPTN,
    TIOCGPTPEER, TIOCGSID,   TIOCGWINSZ,     TIOCNOTTY,     TIOCOUTQ,    TIOCPKT,      TIOCSCTTY,
    TIOCSPGRP,   TIOCSPTLCK, TIOCSWINSZ,     SIOCGIFADDR,   SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFINDEX,
    SIOCGIFNAME, SIOCGIFMTU, SIOCGIFNETMASK, SIOCGIFHWADDR,
};

/*
 * Beyond those below F_SETLEASE. A lease on a shared file would stall a neighbour who opens it, and
 * large pipes come out of an allowance that all sessions share.
 */
static const int allowed_fcntls[] = {
    F_DUPFD_CLOEXEC,
    F_GETPIPE_SZ,
    F_ADD_SEALS,
    F_GET_SEALS,
};

/* Not PR_SET_DUMPABLE, with which a process could hide its open files from the disk quota. */
static const int allowed_prctls[] = {
    PR_CAPBSET_READ,
    PR_CAP_AMBIENT,
    PR_GET_CHILD_SUBREAPER,
    PR_GET_DUMPABLE,
    PR_GET_KEEPCAPS,
    PR_GET_NAME,
    PR_GET_NO_NEW_PRIVS,
    PR_GET_PDEATHSIG,
    PR_GET_SECCOMP,
    PR_GET_SECUREBITS,
    PR_GET_THP_DISABLE,
    PR_GET_TIMERSLACK,
    PR_SET_CHILD_SUBREAPER,
    PR_SET_NAME,
    PR_SET_NO_NEW_PRIVS,
    PR_SET_PDEATHSIG,
    PR_SET_THP_DISABLE,
    PR_SET_TIMERSLACK,
    PR_SET_VMA,
    PR_SVE_GET_VL,
};

/* Any other type or protocol would have the host load rarely used kernel code. */
static const struct {
    unsigned type, protocol;
} allowed_transports[] = {
    { SOCK_STREAM, 0 },
    { SOCK_STREAM, IPPROTO_TCP },
    { SOCK_DGRAM, 0 },
    { SOCK_DGRAM, IPPROTO_UDP },
};

enum {
    NAMESPACE_FLAGS = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID |
                      CLONE_NEWUSER | CLONE_NEWUTS,
};

/* These return false if libseccomp refused a rule. */

static bool add_plain_rules(scmp_filter_ctx filter)
{
    bool ok = true;
    for (struct slice rest = slice_of(always_allowed); rest.length > 0;) {
        struct slice word = slice_split(&rest, ' ');
        OWNED_STRING name = xstrndup(word.data, word.length);

        /* Negative: this architecture lacks the call, or this libseccomp is older than it. */
        int number = seccomp_syscall_resolve_name(name);
        ok &= number < 0 || seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0) == 0;
    }

    /* It takes any amount of disk faster than the quota can notice. libc falls back on writing. */
    return ok && seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate), 0) == 0;
}

static bool allow_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition)
{
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &condition) == 0;
}

static bool add_argument_rules(scmp_filter_ctx filter)
{
    /* CLONE_PARENT would give the kernel's parent, outside the sandbox, a child of the cell's. */
    bool ok = allow_if(filter, SCMP_SYS(clone),
                       SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS | CLONE_PARENT, 0));

    for (size_t i = 0; i < LENGTH(allowed_prctls); i++)
        ok &= allow_if(filter, SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, (unsigned)allowed_prctls[i]));
    ok &= seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 2,
                           SCMP_A0(SCMP_CMP_EQ, PR_SET_DUMPABLE), SCMP_A1(SCMP_CMP_EQ, 1)) == 0;

    ok &= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(ioctl), 1,
                           SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, SIOCETHTOOL)) == 0;
    for (size_t i = 0; i < LENGTH(allowed_ioctls); i++)
        ok &= allow_if(filter, SCMP_SYS(ioctl),
                       SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, allowed_ioctls[i]));

    ok &= allow_if(filter, SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_LT, F_SETLEASE));
    for (size_t i = 0; i < LENGTH(allowed_fcntls); i++)
        ok &= allow_if(filter, SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, (unsigned)allowed_fcntls[i]));
    return ok;
}

static bool add_socket_rules(scmp_filter_ctx filter)
{
    enum { TYPE_BITS = 0xf }; /* Above them are flags. */
    static const unsigned families[] = { AF_INET, AF_INET6 };
    bool ok = allow_if(filter, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_EQ, AF_UNIX)) &&
              allow_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_UNIX)) &&
              seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
                               SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                               SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE)) == 0;
    for (size_t f = 0; f < LENGTH(families); f++)
        for (size_t t = 0; t < LENGTH(allowed_transports); t++)
            ok &=
                seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3,
                                 SCMP_A0(SCMP_CMP_EQ, families[f]),
                                 SCMP_A1(SCMP_CMP_MASKED_EQ, TYPE_BITS, allowed_transports[t].type),
                                 SCMP_A2(SCMP_CMP_EQ, allowed_transports[t].protocol)) == 0;
    return ok;
}

/*
 * Cells share init's user, so could set its limits: they may read anyone's, and set only their own.
 * Setting RLIMIT_CORE does nothing, since even 0 would let a crash start the host's crash handler.
 */
static bool add_limit_rules(scmp_filter_ctx filter)
{
    /* No two of these overlap: libseccomp silently drops one of a pair that do. */
    const struct scmp_arg_cmp own = SCMP_A0(SCMP_CMP_EQ, 0);
    const struct scmp_arg_cmp reading = SCMP_A2(SCMP_CMP_EQ, 0);
    bool ok = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2,
                               SCMP_A0(SCMP_CMP_NE, 0), reading) == 0;
    for (unsigned resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        uint32_t action = resource == RLIMIT_CORE ? SCMP_ACT_ERRNO(0) : SCMP_ACT_ALLOW;
        const struct scmp_arg_cmp which = SCMP_A1(SCMP_CMP_EQ, resource);
        ok &= seccomp_rule_add(filter, action, SCMP_SYS(setrlimit), 1,
                               SCMP_A0(SCMP_CMP_EQ, resource)) == 0 &&
              seccomp_rule_add(filter, action, SCMP_SYS(prlimit64), 3, own, which,
                               SCMP_A2(SCMP_CMP_NE, 0)) == 0 &&
              seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 3, own, which,
                               reading) == 0;
    }
    return ok;
}

/* libseccomp 2.5 exports only to a descriptor. */
static bool export_program(scmp_filter_ctx filter, struct sock_fprog *program)
{
    OWNED_FD fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0 || seccomp_export_bpf(filter, fd) != 0)
        return false;
    off_t size = lseek(fd, 0, SEEK_CUR);
    if (size <= 0 || lseek(fd, 0, SEEK_SET) < 0)
        return false;
    program->len = (unsigned short)((size_t)size / sizeof *program->filter);
    program->filter = xcalloc(program->len, sizeof *program->filter);
    return fd_read_all(fd, program->filter, program->len * sizeof *program->filter);
}

static bool add_warden_rule(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 3, SCMP_A0(SCMP_CMP_NE, 0),
                            SCMP_A1(SCMP_CMP_EQ, RLIMIT_NPROC), SCMP_A2(SCMP_CMP_NE, 0)) == 0;
}

static bool compile(struct sock_fprog *program, bool for_gvisor, struct error *err)
{
    enum { BINARY_TREE = 2 }; /* Loads four times as fast as the default list. */
    uint32_t foreign = for_gvisor ? SCMP_ACT_KILL_THREAD : SCMP_ACT_KILL_PROCESS; /* All it has. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    bool ok = filter != NULL && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, foreign) == 0 &&
              seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) == 0 &&
              add_plain_rules(filter) && add_argument_rules(filter) && add_socket_rules(filter) &&
              add_limit_rules(filter) && (!for_gvisor || add_warden_rule(filter)) &&
              export_program(filter, program);
    seccomp_release(filter);
    return ok || fail(err, ERROR_INTERNAL,
                      "cannot build the seccomp filter; Linux needs CONFIG_SECCOMP_FILTER");
}

bool syscalls_compile(struct sock_fprog *program, struct error *err)
{
    return compile(program, false, err);
}

bool syscalls_compile_for_gvisor(struct sock_fprog *program, struct error *err)
{
    return compile(program, true, err);
}

bool syscalls_restrict(const struct sock_fprog *program, struct error *err)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0 ||
           fail_errno(err, "cannot load the seccomp filter");
}
