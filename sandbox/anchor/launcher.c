#include "sandbox/anchor/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/init/init.h"
#include "sandbox/layers/confine.h"
#include "sandbox/layers/landlock.h"
#include "sandbox/layers/rootfs.h"
#include "sandbox/layers/syscalls.h"

static _Noreturn void become_init(const struct launch_request *request, const int *fds,
                                  const struct sock_fprog *filter)
{
    prctl(PR_SET_NAME, "warmcell-init");
    struct launch_reply reply = { 0 };
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    int null = open("/dev/null", O_RDWR);
    if (self < 0 || null < 0)
        error_set_errno(&reply.error, "cannot open a descriptor");
    else
        reply.started = confine_init(request, fds + REQUEST_FIRST_CGROUP_FD, filter, &reply.error);

    /* No kernel is sent before the reply, and none is let in before init_main. */
    int kept[] = { null, null, null, fds[CREATE_FD_LINK], fds[CREATE_FD_DOOR] };
    if (!packet_send(fds[CREATE_FD_DOOR], &reply, sizeof reply, &self, reply.started ? 1 : 0) ||
        !reply.started || !fd_arrange(kept, LENGTH(kept), 0))
        _exit(1);
    init_main(3, 4);
}

static void create(const struct launch_request *request, const int *fds,
                   const struct sock_fprog *filter)
{
    /* A fork with a flag, which libc does not offer. */
    long pid = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        become_init(request, fds, filter);
    if (pid < 0) {
        struct launch_reply reply = { .started = false };
        error_set_errno(&reply.error, "cannot create a PID namespace");
        (void)packet_send(fds[CREATE_FD_DOOR], &reply, sizeof reply, NULL, 0);
    }
}

/* In a child, because the launcher must never be in a session's mount namespace. */
static void resize(const struct launch_request *request, const int *fds)
{
    if (fork() != 0)
        return;
    struct error err;
    if (setns(fds[RESIZE_FD_INIT], CLONE_NEWNS) == 0 &&
        !rootfs_resize_shared_memory(request->shared_memory_bytes, &err))
        die("session %s: %s", request->folder, err.message);
    _exit(0);
}

void launcher_main(void)
{
    prctl(PR_SET_NAME, "warmcell-launch");
    signal(SIGCHLD, SIG_IGN); /* Linux reaps them; the server watches each init's pidfd. */

    (void)landlock_version(); /* Before any filter can hide it from an init. */

    struct error err;
    struct sock_fprog filter;
    if (!syscalls_compile(&filter, &err))
        die("launcher: %s", err.message);

    for (;;) {
        struct launch_request request;
        int fds[PACKET_MAX_FDS];
        if (!packet_receive(FD_LAUNCH_REQUESTS, &request, sizeof request, fds))
            _exit(errno == EPIPE ? 0 : 1);
        if (request.action == LAUNCH_CREATE)
            create(&request, fds, &filter);
        else
            resize(&request, fds);
        fd_drop_all(fds, LENGTH(fds));
    }
}
