#include "sandbox/init/twin.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/processes.h"
#include "sandbox/protocol.h"

static void on_channel(struct watch *watch, uint32_t events);

static void follow(struct twin *twin, int fd, pid_t pid)
{
    twin->exists = true;
    twin->fd = fd;
    twin->pid = pid;
    watch_start(&twin->watch, fd, EPOLLIN, on_channel);
}

static int forget(struct twin *twin)
{
    watch_stop(&twin->watch);
    twin->exists = false;
    twin->pid = 0;
    return twin->fd;
}

static void drop_latest(struct twin *twin)
{
    /* One that is still being made exits when it finds its channel closed. */
    if (twin->pid > 0)
        kill(twin->pid, SIGKILL);
    if (twin->exists)
        close(forget(twin));
}

void twin_drop_former(struct twin *twin)
{
    if (twin->former_pid == 0)
        return;

    /* If it has gone by itself, its id may be another's by now. */
    char nothing;
    if (read(twin->former_fd, &nothing, 1) != 0)
        kill(twin->former_pid, SIGKILL);
    close(twin->former_fd);
    twin->former_pid = 0;
}

void twin_drop(struct twin *twin)
{
    drop_latest(twin);
    twin_drop_former(twin);
}

/* Its process id is all that is ever said. Returns false if it has gone instead. */
static bool listen_to(struct twin *twin)
{
    int32_t pid;
    ssize_t count;
    while ((count = read(twin->fd, &pid, sizeof pid)) == sizeof pid && twin->pid == 0 && pid > 1) {
        twin->pid = pid;
        process_set_expendable(pid, false);
        twin_drop_former(twin);
    }
    if (count < 0 && errno == EAGAIN)
        return true;
    close(forget(twin));
    return false;
}

static void on_channel(struct watch *watch, uint32_t events)
{
    struct twin *twin = CONTAINER_OF(watch, struct twin, watch);
    bool was_made = twin->pid > 0;
    if (!listen_to(twin) && was_made)
        twin->died(twin);
}

void twin_order(struct twin *twin, int kernel_fd, void (*died)(struct twin *twin))
{
    const struct channel_header request = { MESSAGE_TWIN, 0 };
    OWNED_FD ours = -1;
    OWNED_FD theirs = -1;
    if (!socket_pair(SOCK_STREAM, &ours, &theirs) || !fd_set_nonblocking(ours) ||
        !packet_send(kernel_fd, &request, sizeof request, &theirs, 1))
        return;
    twin->died = died;
    follow(twin, fd_take(&ours), 0);
}

bool twin_is_ready(struct twin *twin)
{
    return twin->exists && listen_to(twin) && twin->pid > 0;
}

void twin_outdate(struct twin *twin)
{
    twin_drop_former(twin);
    if (!twin_is_ready(twin)) {
        drop_latest(twin);
        return;
    }
    twin->former_pid = twin->pid;
    twin->former_fd = forget(twin);
}

bool twin_fall_back(struct twin *twin)
{
    drop_latest(twin);
    if (twin->former_pid > 0)
        follow(twin, twin->former_fd, twin->former_pid);
    twin->former_pid = 0;
    return twin_is_ready(twin);
}

int twin_take(struct twin *twin, pid_t *pid)
{
    *pid = twin->pid;
    kill(twin->pid, SIGCONT);
    return forget(twin);
}
