#include "sandbox/init/cold.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/environment.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/processes.h"
#include "sandbox/init/warden.h"
#include "sandbox/layers/confine.h"
#include "sandbox/paths.h"

struct start {
    struct list node;
    struct link *link;
    struct kernel_hello hello;
    int fds[HELLO_FD_COUNT];
    struct watch channel, errors;
    struct buffer last_words;
    struct timer deadline;
    bool timed_out;
};

static struct list starts = { &starts, &starts };

static void start_free(struct start *start)
{
    watch_stop(&start->channel);
    watch_stop(&start->errors);
    timer_stop(&start->deadline);
    buffer_drop(&start->last_words);
    list_remove(&start->node);
    free(start);
}

/* False at the end of the pipe. */
static bool read_errors(struct start *start)
{
    enum { PIPE_BYTES = 64 * KIB };
    struct buffer *words = &start->last_words;
    ssize_t count = read(start->fds[HELLO_STDERR], buffer_reserve(words, PIPE_BYTES), PIPE_BYTES);
    if (count > 0)
        buffer_commit(words, (size_t)count);
    if (words->length > LAST_WORDS_MAX_BYTES)
        buffer_consume(words, words->length - LAST_WORDS_MAX_BYTES);
    return count != 0;
}

static void report_failure(struct start *start, int wait_status)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, start->timed_out);
    wire_put_number(&fields, (unsigned)wait_status);
    wire_put_bytes(&fields, buffer_slice(&start->last_words));
    link_send(start->link, start->hello.stream, MESSAGE_KERNEL_FAILED, buffer_slice(&fields));
    link_retire(start->link, start->hello.stream);

    watch_stop(&start->channel);
    watch_stop(&start->errors);
    fd_drop_all(start->fds, HELLO_FD_COUNT);
    start_free(start);
}

static void on_errors(struct watch *watch, uint32_t events)
{
    if (!read_errors(CONTAINER_OF(watch, struct start, errors)))
        watch_stop(watch);
}

static void on_channel(struct watch *watch, uint32_t events)
{
    struct start *start = CONTAINER_OF(watch, struct start, channel);
    struct channel_header header;
    watch_stop(watch);
    if (recv(start->fds[HELLO_CHANNEL], &header, sizeof header, MSG_DONTWAIT) != sizeof header ||
        header.type != MESSAGE_KERNEL_READY) {
        kill(start->hello.pid, SIGKILL); /* If it is dying anyway, its own status stands. */
        return;
    }
    watch_stop(&start->errors);

    /* The warden's limit has an allowance for what a kernel starts with. A cgroup's has none. */
    kernel_adopt(start->link, &start->hello, start->fds,
                 warden_is_on_duty() ? process_held_bytes(start->hello.pid) : 0);
    start_free(start);
}

static void on_deadline(struct timer *timer)
{
    struct start *start = CONTAINER_OF(timer, struct start, deadline);
    start->timed_out = true;
    watch_stop(&start->channel);
    kill(start->hello.pid, SIGKILL);
}

/* It has the other layers from init. */
static _Noreturn void become_kernel(const int *theirs, const char *flag, const char *preload)
{
    int null = open("/dev/null", O_RDONLY);
    int fds[] = { null,
                  theirs[HELLO_STDERR],
                  theirs[HELLO_STDERR],
                  [COLD_FD_STDOUT] = theirs[HELLO_STDOUT],
                  [COLD_FD_CHANNEL] = theirs[HELLO_CHANNEL],
                  [COLD_FD_BARRIER] = theirs[HELLO_BARRIER] };
    if (!fd_arrange(fds, LENGTH(fds), 0))
        _exit(1);

    struct error err;
    if (confine_command(&err))
        environment_run_kernel(flag, preload, &err);
    dprintf(STDERR_FILENO, "%s\n", err.message);
    _exit(1);
}

/* Leaves what it has opened, even if it fails. */
static bool open_ends(int *ours, int *theirs)
{
    for (int i = HELLO_STDOUT; i <= HELLO_STDERR; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        ours[i] = ends[0];
        theirs[i] = ends[1];
    }
    return fd_set_nonblocking(ours[HELLO_STDERR]) &&
           socket_pair(SOCK_STREAM, &ours[HELLO_CHANNEL], &theirs[HELLO_CHANNEL]) &&
           (ours[HELLO_BARRIER] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) >= 0 &&
           (theirs[HELLO_BARRIER] = fcntl(ours[HELLO_BARRIER], F_DUPFD_CLOEXEC, 0)) >= 0;
}

bool cold_start(struct link *link, uint32_t stream, struct wire *fields)
{
    int64_t timeout_ms = (int64_t)wire_number(fields);
    const char *flag = wire_number(fields) != 0 ? COLD_AWAITED_FLAG : COLD_FLAG;
    struct slice modules = wire_bytes(fields);
    if (!wire_finished(fields))
        return false;

    OWNED_STRING preload = xstrndup(modules.data, modules.length);
    struct start *start = xcalloc(1, sizeof *start);
    *start = (struct start){ .link = link, .hello.stream = stream, .fds = { -1, -1, -1, -1 } };
    list_append(&starts, &start->node);

    int theirs[HELLO_FD_COUNT] = { -1, -1, -1, -1 };
    start->hello.pid = open_ends(start->fds, theirs) ? fork() : -1;
    if (start->hello.pid == 0)
        become_kernel(theirs, flag, preload);
    fd_drop_all(theirs, HELLO_FD_COUNT);
    if (start->hello.pid < 0) {
        buffer_printf(&start->last_words, "cannot start a process: %s", strerror(errno));
        report_failure(start, W_EXITCODE(1, 0));
        return true;
    }
    watch_start(&start->channel, start->fds[HELLO_CHANNEL], EPOLLIN, on_channel);
    watch_start(&start->errors, start->fds[HELLO_STDERR], EPOLLIN, on_errors);
    timer_start(&start->deadline, timeout_ms, on_deadline);
    return true;
}

void cold_reaped(pid_t pid, int wait_status)
{
    list_for_each (start, &starts, struct start, node) {
        if (start->hello.pid != pid)
            continue;
        (void)read_errors(start);
        report_failure(start, wait_status);
    }
}
