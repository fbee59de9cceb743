#include "kernel-shim/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/wire.h"

/* High enough to be out of a script's way, and low enough for the smallest descriptor table. */
enum { FD_NULL = 59, FD_STDOUT, FD_STDERR, FD_CHANNEL, FD_BARRIER };

static bool ours;
static struct buffer deferred; /* CONFIGUREs that came during a prompt, as fields. */
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
static struct buffer unsent;

static void disown(void)
{
    ours = false;
}

bool channel_is_ours(void)
{
    return ours;
}

void channel_restore_stdio(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(FD_NULL + fd, fd);
}

/* `fds` go to FD_NULL and the numbers after it. */
static bool keep_only(const int fds[FD_BARRIER - FD_NULL + 1])
{
    return fd_arrange(fds, FD_BARRIER - FD_NULL + 1, FD_NULL) &&
           close_range(3, FD_NULL - 1, 0) == 0 &&
           close_range(FD_NULL, FD_BARRIER, CLOSE_RANGE_CLOEXEC) == 0 &&
           pthread_atfork(NULL, NULL, disown) == 0;
}

bool channel_open(int door_fd, uint32_t stream)
{
    int out[2];
    int err[2];
    int channel[2];
    int null = open("/dev/null", O_RDONLY);
    int barrier = eventfd(0, EFD_NONBLOCK); /* Shared with init, which must never block. */
    if (null < 0 || barrier < 0 || pipe(out) < 0 || pipe(err) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, channel) < 0)
        return false;

    struct kernel_hello hello = { stream, getpid() };
    int theirs[HELLO_FD_COUNT] = { out[0], err[0], channel[0], barrier };
    int mine[] = { null, out[1], err[1], channel[1], barrier };
    if (!packet_send(door_fd, &hello, sizeof hello, theirs, LENGTH(theirs)) || !keep_only(mine))
        return false;
    channel_restore_stdio();
    ours = true;
    return true;
}

bool channel_inherit(void)
{
    return keep_only(
        (int[]){ STDIN_FILENO, COLD_FD_STDOUT, STDERR_FILENO, COLD_FD_CHANNEL, COLD_FD_BARRIER });
}

void channel_announce_ready(void)
{
    channel_restore_stdio();
    ours = true;
    channel_send(MESSAGE_KERNEL_READY, slice_of(""));
}

bool channel_switch(int fd)
{
    channel_restore_stdio();
    return dup3(fd, FD_CHANNEL, O_CLOEXEC) >= 0 && close(fd) == 0;
}

bool channel_uses(int fd)
{
    return fd <= STDERR_FILENO || (fd >= FD_NULL && fd <= FD_BARRIER);
}

void channel_announce_twin(pid_t pid)
{
    (void)send(FD_CHANNEL, &(int32_t){ pid }, sizeof(int32_t), MSG_NOSIGNAL);
}

void channel_await_waking(void)
{
    char first;
    if (TEMP_FAILURE_RETRY(recv(FD_CHANNEL, &first, 1, MSG_PEEK)) != 1)
        _exit(0);
    ours = true;

    /* A thread that is gone may have been sending. */
    pthread_mutex_init(&sending, NULL);
    unsent = (struct buffer){ 0 };
}

int channel_descriptor(void)
{
    return FD_CHANNEL;
}

bool channel_has_request(void)
{
    return fd_unread_bytes(FD_CHANNEL) > 0;
}

static enum message_type receive(struct buffer *fields, int *fd)
{
    /* EBADMSG: cells have left no room for the descriptor. */
    struct channel_header header = { 0 };
    int fds[PACKET_MAX_FDS];
    if ((!packet_receive(FD_CHANNEL, &header, sizeof header, fds) && errno != EBADMSG) ||
        !fd_read_all(FD_CHANNEL, buffer_reserve(fields, header.length), header.length))
        _exit(1);
    *fd = fds[0];
    buffer_commit(fields, header.length);
    return header.type;
}

enum message_type channel_receive(struct buffer *fields, int *fd)
{
    if (deferred.length == 0)
        return receive(fields, fd);
    struct wire requests = { .rest = buffer_slice(&deferred) };
    buffer_add(fields, wire_bytes(&requests));
    buffer_consume(&deferred, deferred.length - requests.rest.length);
    *fd = -1;
    return MESSAGE_CONFIGURE;
}

bool channel_poll_input(struct buffer *fields, int wait_ms)
{
    while (poll(&(struct pollfd){ FD_CHANNEL, POLLIN, 0 }, 1, wait_ms) > 0) {
        OWNED_FD fd = -1;
        buffer_truncate(fields, 0);
        enum message_type type = receive(fields, &fd);
        if (type == MESSAGE_INPUT)
            return true;
        if (type == MESSAGE_CONFIGURE)
            wire_put_bytes(&deferred, buffer_slice(fields));
    }
    return false;
}

static void queue_locked(enum message_type type, struct slice fields)
{
    struct channel_header header = { type, (uint32_t)fields.length };
    buffer_append(&unsent, &header, sizeof header);
    buffer_add(&unsent, fields);
}

static void send_locked(enum message_type type, struct slice fields)
{
    queue_locked(type, fields);
    if (!fd_write_all(FD_CHANNEL, unsent.data, unsent.length))
        _exit(1);
    buffer_drop(&unsent);
}

void channel_send_with_next(enum message_type type, struct slice fields)
{
    if (!ours)
        return;
    pthread_mutex_lock(&sending);
    queue_locked(type, fields);
    pthread_mutex_unlock(&sending);
}

void channel_send(enum message_type type, struct slice fields)
{
    if (!ours)
        return;
    pthread_mutex_lock(&sending);
    send_locked(type, fields);
    pthread_mutex_unlock(&sending);
}

void channel_barrier(void)
{
    if (!ours)
        return;
    pthread_mutex_lock(&sending);
    send_locked(MESSAGE_BARRIER, slice_of(""));
    for (eventfd_t answer; eventfd_read(FD_BARRIER, &answer) < 0;) {
        if (errno != EAGAIN)
            _exit(1);
        poll(&(struct pollfd){ FD_BARRIER, POLLIN, 0 }, 1, -1);
    }
    pthread_mutex_unlock(&sending);
}

void channel_order_text(int fd)
{
    if (ours && fd_unread_bytes(fd == STDOUT_FILENO ? FD_STDERR : FD_STDOUT) > 0)
        channel_barrier();
}
