#include "kernel-shim/kernel.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "kernel-shim/channel.h"
#include "kernel-shim/hot_pages.h"
#include "kernel-shim/interpreter.h"
#include "kernel-shim/twin.h"
#include "sandbox/layers/confine.h"
#include "sandbox/paths.h"
#include "sandbox/wire.h"

/* Only advice to libraries, so it may fail: the cgroup is the limit. */
static void advertise_cpus(unsigned cpus)
{
    OWNED_STRING list = xasprintf("0-%u\n", cpus - 1);
    OWNED_FD fd =
        open(ROOTFS_CPU_LIST, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd >= 0)
        (void)fd_write_all(fd, list, strlen(list));
}

/* For the first cell, because what is written before it is thrown away. */
static char *complaint;

static void enter_folder(struct slice path)
{
    OWNED_STRING folder = xstrndup(path.data, path.length);
    for (size_t length = 1; length <= path.length; length++) {
        OWNED_STRING part = xstrndup(folder, length);
        if (folder[length] == '/' || folder[length] == '\0')
            (void)mkdir(part, 0777);
    }
    if (path.length > 0 && chdir(folder) < 0)
        complaint = xasprintf("[warmcell: this kernel cannot work in %s: %m]\n", folder);
}

static void configure(struct wire *fields)
{
    unsigned cpus = (unsigned)wire_number(fields);
    confine_soft_limit(RLIMIT_FSIZE, wire_number(fields));
    advertise_cpus(cpus);
    interpreter_configure(wire_bytes(fields), cpus);
    enter_folder(wire_bytes(fields));
    hot_pages_copy(HOT_AT_FIRST, channel_descriptor(), POLLIN);
}

static void execute(struct wire *fields)
{
    confine_soft_limit(RLIMIT_RSS, wire_number(fields)); /* The tag: see init/processes.h. */
    struct cell cell = { .keep_bytes = wire_number(fields) };
    cell.count = wire_number(fields);
    cell.manner = (unsigned)wire_number(fields);
    cell.env = wire_bytes(fields);
    cell.code = wire_bytes(fields);
    if (cell.manner & MANNER_WHOLE)
        cell.keep_bytes = DISPLAY_MAX_BYTES;

    OWNED_BUFFER failure = { 0 };
    channel_restore_stdio();
    if (cell.count > 0 && complaint != NULL) {
        OWNED_STRING text = string_take(&complaint);
        (void)fd_write_all(STDERR_FILENO, text, strlen(text));
    }
    bool succeeded = interpreter_execute(&cell, &failure);
    fflush(stdout);
    fflush(stderr);
    if (!channel_is_ours())
        _exit(succeeded ? 0 : 1); /* A child that the cell forked has reached the cell's end. */
    if (!succeeded)
        channel_send(MESSAGE_FAILURE, buffer_slice(&failure));
    channel_send(MESSAGE_DONE, slice_of(""));
}

static _Noreturn void serve(void)
{
    for (;;) {
        OWNED_BUFFER request = { 0 };
        int fd;
        interpreter_release();
        enum message_type type = channel_receive(&request, &fd);
        interpreter_acquire();

        struct wire fields = { .rest = buffer_slice(&request) };
        if (type == MESSAGE_EXECUTE)
            execute(&fields);
        else if (type == MESSAGE_CONFIGURE)
            configure(&fields);
        else if (fd >= 0)
            twin_fork(fd);
    }
}

static void resemble_python(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, "python");
}

void kernel_main(uint32_t stream, const int *fds, const struct sock_fprog *filter)
{
    struct error err;
    if (!confine_kernel_begin(fds, &err))
        die("kernel: %s", err.message);
    hot_pages_copy(HOT_AT_FIRST, fds[SPAWN_FD_DOOR], CONFINE_INIT_IS_READY);
    if (!confine_kernel_enter(fds, &err))
        die("kernel: %s", err.message);
    if (!channel_open(fds[SPAWN_FD_DOOR], stream))
        die("kernel: cannot reach init: %m");
    if (!confine_kernel_seal(filter, &err))
        die("kernel: %s", err.message);

    resemble_python();
    interpreter_after_fork();
    serve();
}

void kernel_main_cold(const char *preload, bool is_awaited)
{
    if (!channel_inherit())
        die("kernel: cannot reach init: %m");
    resemble_python();
    interpreter_start_cold(preload, is_awaited);
    fflush(NULL);
    if (chdir(ROOTFS_WORKSPACE) < 0)
        die("kernel: cannot enter the workspace: %m");
    channel_announce_ready();
    serve();
}
