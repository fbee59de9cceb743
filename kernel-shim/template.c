#include "kernel-shim/template.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "kernel-shim/heap.h"
#include "kernel-shim/interpreter.h"
#include "kernel-shim/kernel.h"
#include "kernel-shim/mappings.h"
#include "sandbox/control.h"
#include "sandbox/layers/syscalls.h"
#include "sandbox/protocol.h"
#include "sandbox/reaper.h"

/* A kernel would get a dead thread's locks. */
static void check_threads(const char *name)
{
    OWNED_DIR threads = dir_open(AT_FDCWD, "/proc/self/task");
    for (struct dirent *entry; threads != NULL && (entry = dir_next(threads)) != NULL;) {
        char title[32] = "";
        OWNED_STRING path = xasprintf("%s/comm", entry->d_name);
        if (strtol(entry->d_name, NULL, 10) != getpid() &&
            file_read(dirfd(threads), path, title, sizeof title))
            die("template %s: a preloaded library or the warm-up code started a thread (%.*s), so "
                "it cannot be forked",
                name, (int)strcspn(title, "\n"), title);
    }
}

/* It would get a closed file, whose number is used again. */
static void check_descriptors(const char *name)
{
    OWNED_DIR table = dir_open(AT_FDCWD, "/proc/self/fd");
    for (struct dirent *entry; table != NULL && (entry = dir_next(table)) != NULL;) {
        char target[256] = "";
        long fd = strtol(entry->d_name, NULL, 10);
        if (fd > FD_REPORTS && fd != dirfd(table) &&
            readlinkat(dirfd(table), entry->d_name, target, sizeof target - 1) > 0)
            die("template %s: a preloaded library or the warm-up code left a file open (%s), so it "
                "cannot be forked",
                name, target);
    }
}

/* Every session would share it, and see what the others write there. */
static void check_mappings(const char *name)
{
    size_t count;
    struct mapping *mappings = mappings_list(&count);
    if (mappings == NULL)
        die("template %s: cannot read its mappings: %m", name);
    for (size_t i = 0; i < count; i++)
        if (mappings[i].is_shared)
            die("template %s: a preloaded library or the warm-up code left shared memory, such as "
                "an mmap or a multiprocessing lock, which sessions must not share",
                name);
    free(mappings);
}

static void warm_up(const char *name, const char *preload)
{
    interpreter_start(name, preload);
    interpreter_before_forks(); /* Before the checks, since it runs the libraries' hooks. */
    fflush(NULL);
    check_threads(name);
    check_descriptors(name);
    check_mappings(name);
    heap_finish();
    mappings_settle();
}

/* Requests die with this socket, so the next template never meets one that was meant for us. */
static int announce(void)
{
    int ends[2];
    struct report report = { .kind = REPORT_TEMPLATE_READY };
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 ||
        !packet_send(FD_REPORTS, &report, sizeof report, &ends[1], 1))
        die("template: cannot reach the server: %m");
    close(ends[1]);
    return ends[0];
}

/* Linux remembers what was asked for. If asking for all gives no more, a cpuset can still grow. */
static bool return_to(const cpu_set_t *allowed)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    return (sched_setaffinity(0, sizeof all, &all) == 0 &&
            sched_getaffinity(0, sizeof all, &all) == 0 && CPU_EQUAL(&all, allowed)) ||
           sched_setaffinity(0, sizeof *allowed, allowed) == 0;
}

/*
 * Linux puts a child on another processor, where its init may be at work, though ours is about to
 * go idle with the child's page tables in its cache. So the child is born here, and then let go.
 */
static pid_t fork_here(void)
{
    cpu_set_t allowed;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        sched_setaffinity(0, sizeof here, &here) < 0)
        return fork();
    pid_t pid = fork();
    int fork_errno = errno;
    if (!return_to(&allowed))
        die("template: cannot return to all its processors: %m");
    errno = fork_errno;
    return pid;
}

static void spawn(int requests_fd, int own_pidfd, const struct sock_fprog *filter)
{
    struct spawn_request request;
    int fds[PACKET_MAX_FDS];
    if (!packet_receive(requests_fd, &request, sizeof request, fds))
        _exit(errno == EPIPE ? 0 : 1);

    /* This decides where children are born. The template itself stays out of sessions' sight. */
    pid_t pid = -1;
    if (setns(fds[SPAWN_FD_INIT], CLONE_NEWPID) == 0)
        pid = fd_unread_bytes(requests_fd) > 0 ? fork() : fork_here();
    if (pid == 0)
        kernel_main(request.stream, fds, filter);

    struct report report = { REPORT_SPAWNED, pid, pid < 0 ? errno : 0, request.ticket };
    if (setns(own_pidfd, CLONE_NEWPID) < 0 ||
        !packet_send(FD_REPORTS, &report, sizeof report, NULL, 0))
        die("template: cannot go on after a fork: %m");
    fd_drop_all(fds, LENGTH(fds));
}

void template_main(int count, char **arguments)
{
    if (getppid() != 1 || count <= ARGUMENT_PRELOAD)
        die("warmcell-kernel is a part of warmcell; run `warmcell serve`");
    setvbuf(stdout, NULL, _IOLBF, 0); /* Keeps lines from C code in order with those of print. */
    bool is_awaited = strcmp(arguments[ARGUMENT_NAME], COLD_AWAITED_FLAG) == 0;
    if (is_awaited || strcmp(arguments[ARGUMENT_NAME], COLD_FLAG) == 0)
        kernel_main_cold(arguments[ARGUMENT_PRELOAD], is_awaited);
    prctl(PR_SET_NAME, "warmcell-templ");

    struct error err;
    struct sock_fprog filter;
    if (!syscalls_compile(&filter, &err))
        die("template: %s", err.message);
    warm_up(arguments[ARGUMENT_NAME], arguments[ARGUMENT_PRELOAD]);

    int own_pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    struct pollfd waits[] = { { announce(), POLLIN, 0 }, { reaper_open(), POLLIN, 0 } };
    for (;;) {
        int status;
        if (poll(waits, LENGTH(waits), -1) < 0)
            continue;
        while (waits[1].revents != 0 && reaper_wait_and_report(waits[1].fd, &status) != 0)
            continue;
        if (waits[0].revents != 0)
            spawn(waits[0].fd, own_pidfd, &filter);
    }
}
