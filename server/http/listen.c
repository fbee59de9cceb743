#include "server/http/listen.h"

#include <errno.h>
#include <netdb.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/url.h"

static int open_socket(const struct addrinfo *where)
{
    int on = 1;
    OWNED_FD fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) < 0 ||
        bind(fd, where->ai_addr, where->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

static char *url_of(int fd)
{
    struct sockaddr_storage bound = { 0 };
    socklen_t length = sizeof bound;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&bound, &length) == 0)
        getnameinfo((struct sockaddr *)&bound, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(bound.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

static bool resolve(const char *address, struct addrinfo **found, struct error *err)
{
    struct slice name;
    const char *colon = strrchr(address, ':');
    if (!url_host_name(slice_of(address), &name) || colon == NULL ||
        colon < name.data + name.length || colon[1] == '\0' ||
        strtol(colon + 1, NULL, 10) > UINT16_MAX)
        return fail(err, ERROR_INVALID_REQUEST,
                    "--listen must look like 127.0.0.1:8420 or [::1]:8420, not \"%s\"", address);

    /* localhost is often ::1 first, where most clients look for 127.0.0.1. */
    OWNED_STRING host =
        slice_is(name, "localhost") ? xstrdup("127.0.0.1") : xstrndup(name.data, name.length);
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    int status = getaddrinfo(host, colon + 1, &hints, found);
    return status == 0 || fail(err, ERROR_INVALID_REQUEST, "--listen: cannot find %s: %s", host,
                               gai_strerror(status));
}

int listen_open(const char *address, char **url, struct error *err)
{
    struct addrinfo *found;
    if (!resolve(address, &found, err))
        return -1;
    int fd = open_socket(found);
    if (fd >= 0)
        *url = url_of(fd);
    else
        error_set(err, ERROR_INTERNAL,
                  "cannot listen on %s: %m. %s another address or port with --listen", address,
                  errno == EADDRINUSE ? "Stop the program that has the port, or choose" : "Choose");
    freeaddrinfo(found);
    return fd;
}
