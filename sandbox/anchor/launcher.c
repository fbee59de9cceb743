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

static bool tell_server(int door_fd, bool ok, const struct error *err, const int *fd)
{
    const struct launch_reply reply = { ok, *err };
    return packet_send(door_fd, &reply, sizeof reply, fd, ok && fd != NULL) && ok;
}

static _Noreturn void become_init(const struct launch_request *request, const int *fds,
                                  const struct sock_fprog *filter)
{
    prctl(PR_SET_NAME, "warmcell-init");
    struct error err = { 0 };
    int door = fds[CREATE_FD_DOOR];
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    int null = open("/dev/null", O_RDWR);
    bool exists = (self >= 0 && null >= 0) || fail_errno(&err, "cannot open a descriptor");
    if (!tell_server(door, exists, &err, &self))
        _exit(1);

    /* No request is read, and no kernel is let in, before init_main. */
    bool confined = confine_init(request, fds + REQUEST_FIRST_CGROUP_FD, filter, &err);
    int kept[] = { null, null, null, fds[CREATE_FD_LINK], door };
    if (!tell_server(door, confined, &err, NULL) || !fd_arrange(kept, LENGTH(kept), 0))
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
        struct error err = { 0 };
        error_set_errno(&err, "cannot create a PID namespace");
        (void)tell_server(fds[CREATE_FD_DOOR], false, &err, NULL);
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
