#include "server/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/log.h"

static int notices_fd = -1;

/* Leaves errno set. A leading "@" means an abstract socket. */
static bool connect_to(int fd, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t length = strlen(name);
    if (length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    memcpy(address.sun_path, name, length + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    return connect(fd, (struct sockaddr *)&address,
                   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0;
}

void supervisor_connect(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (name == NULL || name[0] == '\0')
        return;
    notices_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (notices_fd < 0 || !connect_to(notices_fd, name)) {
        log_line("cannot reach the service manager at NOTIFY_SOCKET, %s: %m", name);
        fd_drop(&notices_fd);
    }
}

static void notify(const char *notice)
{
    if (notices_fd >= 0 && send(notices_fd, notice, strlen(notice), 0) < 0)
        log_line("cannot notify the service manager: %m");
}

void supervisor_ready(void)
{
    notify("READY=1");
}

void supervisor_stopping(int64_t patience_ms)
{
    OWNED_STRING notice = xasprintf("STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRId64, patience_ms * 1000);
    notify(notice);
}
