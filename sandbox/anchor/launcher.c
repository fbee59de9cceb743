#include "sandbox/anchor/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/gvisor/keeper.h"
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

static void announce(int door_fd)
{
    struct error err = { 0 };
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    bool exists = self >= 0 || fail_errno(&err, "cannot open a descriptor");
    if (!tell_server(door_fd, exists, &err, &self))
        _exit(1);
}

static _Noreturn void become_init(const struct launch_request *request, const int *fds,
                                  const struct sock_fprog *filter)
{
    prctl(PR_SET_NAME, "warmcell-init");
    struct error err = { 0 };
    int door = fds[CREATE_FD_DOOR];
    int null = open("/dev/null", O_RDWR);
    announce(door);

    /* No request is read, and no kernel is let in, before init_main. */
    bool confined = confine_init(request, fds + REQUEST_FIRST_CGROUP_FD, filter, &err);
    int kept[] = { null, null, null, fds[CREATE_FD_LINK], door };
    if (!tell_server(door, confined, &err, NULL) || !fd_arrange(kept, LENGTH(kept), 0))
        _exit(1);
    init_main(3, 4);
}

static _Noreturn void become_keeper(const struct launch_request *request, const int *fds)
{
    struct error err = { 0 };
    announce(fds[CREATE_FD_DOOR]);
    bool confined = keeper_confine(request, fds + REQUEST_FIRST_CGROUP_FD, &err);
    if (!tell_server(fds[CREATE_FD_DOOR], confined, &err, NULL) ||
        !fd_arrange(&fds[CREATE_FD_LINK], 1, 3))
        _exit(1);
    keeper_main(3, request->folder);
}

/* Returns true in the child, which is PID 1 of a new namespace. */
static bool split(const int *fds)
{
    /* A fork with a flag, which libc does not offer. */
    long pid = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0) {
        struct error err = { 0 };
        error_set_errno(&err, "cannot create a PID namespace");
        (void)tell_server(fds[CREATE_FD_DOOR], false, &err, NULL);
    }
    return pid == 0;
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

static void begin(void)
{
    prctl(PR_SET_NAME, "warmcell-launch");
    signal(SIGCHLD, SIG_IGN); /* Linux reaps them; the server watches each init's pidfd. */
}

static struct launch_request receive(int fds[PACKET_MAX_FDS])
{
    struct launch_request request;
    if (!packet_receive(FD_LAUNCH_REQUESTS, &request, sizeof request, fds))
        _exit(errno == EPIPE ? 0 : 1);
    return request;
}

void launcher_main(void)
{
    begin();
    (void)landlock_version(); /* Before any filter can hide it from an init. */

    struct error err;
    struct sock_fprog filter;
    if (!syscalls_compile(&filter, &err))
        die("launcher: %s", err.message);
    malloc_trim(0); /* Or each init would sort through what libseccomp freed, and so copy it. */

    for (;;) {
        int fds[PACKET_MAX_FDS];
        const struct launch_request request = receive(fds);
        if (request.action == LAUNCH_RESIZE)
            resize(&request, fds);
        else if (split(fds))
            become_init(&request, fds, &filter);
        fd_drop_all(fds, LENGTH(fds));
    }
}

void launcher_main_gvisor(void)
{
    begin();
    for (;;) {
        int fds[PACKET_MAX_FDS];
        const struct launch_request request = receive(fds);

        /* gVisor cannot resize its /dev/shm. */
        if (request.action == LAUNCH_CREATE && split(fds))
            become_keeper(&request, fds);
        fd_drop_all(fds, LENGTH(fds));
    }
}
