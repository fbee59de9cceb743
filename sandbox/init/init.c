#include "sandbox/init/init.h"

#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/cold.h"
#include "sandbox/init/command.h"
#include "sandbox/init/gvisor.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/processes.h"
#include "sandbox/init/proxy.h"
#include "sandbox/init/warden.h"
#include "sandbox/protocol.h"
#include "sandbox/reaper.h"

static struct link server;
static struct watch door, children;

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return MESSAGE_MAX_BYTES;
}

static void on_door(struct watch *watch, uint32_t events);

static void on_reaped(uint32_t stream, int wait_status)
{
    /* It may have come to the door just before it died. */
    while (fd_unread_bytes(door.fd) > 0)
        on_door(&door, EPOLLIN);
    kernel_was_reaped(&server, stream, wait_status);
}

/* For an execution, or for a kernel that lives. */
static bool pass_on(uint32_t stream, unsigned type, struct wire *fields)
{
    struct command *command = command_find(stream);
    struct kernel *kernel = kernel_find(stream);
    if (command != NULL)
        return command_obey(command, type, fields);
    if (kernel != NULL)
        return kernel_obey(kernel, type, fields);
    link_retire(&server, stream); /* The message crossed the stream's end. */
    return true;
}

static bool execute(uint32_t stream, struct wire *fields)
{
    /* If that kernel has just died, the server learns of it from KERNEL_GONE. */
    struct kernel *kernel = kernel_find((uint32_t)wire_number(fields));
    if (kernel == NULL)
        link_retire(&server, stream);
    return kernel == NULL || kernel_execute(kernel, stream, fields);
}

static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    if (stream >= STREAM_FIRST_RELAY)
        return proxy_take(stream, type, fields);
    switch (type) {
    case MESSAGE_EXECUTE:
        return execute(stream, fields);
    case MESSAGE_COMMAND:
        return command_start(link, stream, fields);
    case MESSAGE_INPUT:
        return pass_on((uint32_t)wire_number(fields), type, fields);
    case MESSAGE_KILL_BACKGROUND:
        kernels_kill_background();
        return true;
    case MESSAGE_LIMITS:
        return warden_set_limits(link, fields);
    case MESSAGE_LET_GO:
        gvisor_let_go();
        link_send(link, STREAM_SANDBOX, MESSAGE_LET_GO, slice_of(""));
        return true;
    case MESSAGE_START_KERNEL:
        return cold_start(link, stream, fields);
    case MESSAGE_WAKE_TWIN:
        kernel_wake_twin(link, stream, (uint32_t)wire_number(fields));
        return true;
    case MESSAGE_END_KERNEL:
        kernel_end(link, stream);
        return true;
    case MESSAGE_KERNEL_REAPED:
        on_reaped(stream, (int)wire_number(fields));
        return true;
    default:
        return pass_on(stream, type, fields);
    }
}

static void on_drained(struct link *link)
{
    kernels_resume();
}

static void on_broken(struct link *link, const char *why)
{
    _exit(why == NULL ? 0 : 1);
}

static void on_door(struct watch *watch, uint32_t events)
{
    struct kernel_hello hello;
    int fds[PACKET_MAX_FDS];
    if (!packet_receive(watch->fd, &hello, sizeof hello, fds))
        _exit(1);

    if (fd_count(fds, LENGTH(fds)) != HELLO_FD_COUNT || kernel_find(hello.stream) != NULL)
        _exit(1);
    kernel_adopt(&server, &hello, fds, process_held_bytes(hello.pid));
}

static void on_children(struct watch *watch, uint32_t events)
{
    int status;
    for (pid_t pid; (pid = reaper_wait(watch->fd, &status)) != 0;) {
        command_reaped(pid, status);
        cold_reaped(pid, status);
        kernel_child_ended(pid, status);
    }
}

void init_main(int link_fd, int door_fd)
{
    static const struct link_events events = { admit, on_message, on_drained, on_broken };

    /* With no handlers, PID 1 is deaf to every signal from inside. */
    signal(SIGCHLD, SIG_DFL);
    loop_init();
    watch_start(&children, reaper_open(), EPOLLIN, on_children);
    link_open(&server, link_fd, &events);
    proxy_start(&server);
    if (door_fd >= 0)
        watch_start(&door, door_fd, EPOLLIN, on_door);
    for (;;)
        loop_turn();
}
