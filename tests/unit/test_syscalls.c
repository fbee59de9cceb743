/* Each call is made before and after the filter is loaded, so a refusal is the filter's. */
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/layers/syscalls.h"
#include "tests/unit/test.h"

enum { PASSES = 0, NO_SUCH_PID = INT32_MAX, BAD_FLAG = 1 << 30 };

/* The arguments are such that Linux itself does nothing with them that matters. */
static const struct call {
    long number;
    long arguments[4];
    int refusal;
} calls[] = {
    { SYS_getpid, { 0 }, PASSES },
    { SYS_mount, { 0 }, ENOSYS },
    { SYS_umount2, { 0 }, ENOSYS },
    { SYS_chroot, { 0 }, ENOSYS },
    { SYS_unshare, { 0 }, ENOSYS },
    { SYS_setns, { -1 }, ENOSYS },
    { SYS_ptrace, { -1, NO_SUCH_PID }, ENOSYS },
    { SYS_process_vm_readv, { NO_SUCH_PID }, ENOSYS },
    { SYS_keyctl, { -1 }, ENOSYS },
    { SYS_bpf, { -1 }, ENOSYS },
    { SYS_perf_event_open, { 0 }, ENOSYS },
    { SYS_io_uring_setup, { 0 }, ENOSYS },
    { SYS_userfaultfd, { -1 }, ENOSYS },
    { SYS_mincore, { 1 }, ENOSYS },
    { SYS_syncfs, { -1 }, ENOSYS },
    { SYS_clone3, { 0 }, ENOSYS },
    { SYS_fallocate, { -1 }, EOPNOTSUPP },

    /* CLONE_SIGHAND without CLONE_VM is invalid. */
    { SYS_clone, { CLONE_SIGHAND }, PASSES },
    { SYS_clone, { CLONE_SIGHAND | CLONE_NEWUSER }, ENOSYS },
    { SYS_clone, { CLONE_SIGHAND | CLONE_NEWNET }, ENOSYS },
    { SYS_clone, { CLONE_SIGHAND | CLONE_PARENT }, ENOSYS },

    { SYS_prlimit64, { 0, RLIMIT_NOFILE, 1 }, PASSES },
    { SYS_prlimit64, { NO_SUCH_PID, RLIMIT_NOFILE, 0 }, PASSES },
    { SYS_prlimit64, { NO_SUCH_PID, RLIMIT_NOFILE, 1 }, ENOSYS },

    /* Linux ignores the upper half of these arguments. */
    { SYS_ioctl, { -1, FIONREAD }, PASSES },
    { SYS_ioctl, { -1, TIOCSTI }, ENOSYS },
    { SYS_ioctl, { -1, TIOCSTI | 1L << 32 }, ENOSYS },
    { SYS_fcntl, { -1, F_SETLK }, PASSES },
    { SYS_fcntl, { -1, F_SETLEASE }, ENOSYS },
    { SYS_fcntl, { -1, F_SETLEASE | 1L << 32 }, ENOSYS },

    { SYS_fcntl, { -1, F_SETPIPE_SZ }, ENOSYS },
    { SYS_prctl, { PR_GET_DUMPABLE }, PASSES },
    { SYS_prctl, { PR_SET_DUMPABLE, 2 }, ENOSYS },
    { SYS_shmget, { 0 }, ENOSYS },

    { SYS_socket, { AF_UNIX, SOCK_STREAM | BAD_FLAG }, PASSES },
    { SYS_socket, { AF_INET, SOCK_STREAM | BAD_FLAG, IPPROTO_TCP }, PASSES },
    { SYS_socket, { AF_NETLINK, SOCK_RAW | BAD_FLAG, NETLINK_ROUTE }, PASSES },
    { SYS_socket, { AF_INET, SOCK_STREAM | BAD_FLAG, IPPROTO_SCTP }, ENOSYS },
    { SYS_socket, { AF_INET, SOCK_SEQPACKET | BAD_FLAG }, ENOSYS },
    { SYS_socket, { AF_NETLINK, SOCK_RAW | BAD_FLAG, NETLINK_NETFILTER }, ENOSYS },
    { SYS_socket, { AF_PACKET, SOCK_RAW | BAD_FLAG }, ENOSYS },
    { SYS_socket, { AF_VSOCK, SOCK_STREAM | BAD_FLAG }, ENOSYS },
    { SYS_socketpair, { AF_UNIX, SOCK_STREAM | BAD_FLAG }, PASSES },
    { SYS_socketpair, { AF_TIPC, SOCK_STREAM | BAD_FLAG }, ENOSYS },
};

static int errno_of(const struct call *call)
{
    const long *with = call->arguments;
    return syscall(call->number, with[0], with[1], with[2], with[3], 0L, 0L) < 0 ? errno : 0;
}

/* The wait status of a child that loads the filter, and exits with the call's errno. */
static int status_under_filter(const struct call *call)
{
    static struct sock_fprog program;
    struct error err;
    ck_assert(program.filter != NULL || syscalls_compile(&program, &err));
    pid_t child = fork();
    if (child == 0) {
        bool loaded = prctl(PR_SET_DUMPABLE, 0L) == 0 &&
                      prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
                      syscalls_restrict(&program, &err);
        _exit(loaded ? errno_of(call) : UINT8_MAX);
    }
    int status = 0;
    ck_assert(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

TEST(the_filter_refuses_some_calls_and_leaves_the_others_alone)
{
    for (size_t i = 0; i < LENGTH(calls); i++) {
        int unfiltered = errno_of(&calls[i]);
        int expected = calls[i].refusal == PASSES ? unfiltered : calls[i].refusal;
        int status = status_under_filter(&calls[i]);
        ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == expected,
                      "row %zu: wait status %#x, not errno %d", i, status, expected);
        if (unfiltered == calls[i].refusal && unfiltered != PASSES)
            printf("no control for system call %ld: this host refuses it too\n", calls[i].number);
    }
}

#ifdef __x86_64__
TEST(a_call_of_a_foreign_abi_kills_the_process)
{
    int status = status_under_filter(&(struct call){ .number = __X32_SYSCALL_BIT | SYS_getpid });
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
}
#endif
