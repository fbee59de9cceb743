#include "sandbox/init/twin.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/processes.h"
#include "sandbox/protocol.h"

static int forget(struct twin *twin)
{
    int fd = twin->fd;
    watch_stop(&twin->watch);
    *twin = (struct twin){ 0 };
    return fd;
}

void twin_drop(struct twin *twin)
{
    /* One that is still being made exits when it finds its channel closed. */
    if (twin->pid > 0)
        kill(twin->pid, SIGKILL);
    if (twin->exists)
        close(forget(twin));
}

/* Its process id is all that is ever said. Returns false if it has gone instead. */
static bool listen_to(struct twin *twin)
{
    int32_t pid;
    ssize_t count;
    while ((count = read(twin->fd, &pid, sizeof pid)) == sizeof pid && twin->pid == 0 && pid > 1) {
        twin->pid = pid;
        process_set_expendable(pid, false);
    }
    if (count < 0 && errno == EAGAIN)
        return true;
    close(forget(twin));
    return false;
}

static void on_channel(struct watch *watch, uint32_t events)
{
    struct twin *twin = CONTAINER_OF(watch, struct twin, watch);
    struct twin before = *twin;
    if (!listen_to(twin) && before.pid > 0)
        before.died(twin);
}

void twin_order(struct twin *twin, int kernel_fd, void (*died)(struct twin *twin))
{
    const struct channel_header request = { MESSAGE_TWIN, 0 };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    OWNED_FD ours = ends[0];
    OWNED_FD theirs = ends[1];
    if (!fd_set_nonblocking(ours) || !packet_send(kernel_fd, &request, sizeof request, &theirs, 1))
        return;
    *twin = (struct twin){ .exists = true, .fd = fd_take(&ours), .died = died };
    watch_start(&twin->watch, twin->fd, EPOLLIN, on_channel);
}

bool twin_is_ready(struct twin *twin)
{
    return twin->exists && listen_to(twin) && twin->pid > 0;
}

int twin_take(struct twin *twin, pid_t *pid)
{
    *pid = twin->pid;
    kill(twin->pid, SIGCONT);
    return forget(twin);
}
