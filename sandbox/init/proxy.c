#include "sandbox/init/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"
#include "sandbox/protocol.h"
#include "sandbox/relay.h"

enum { NAP_MS = 50 };

struct connection {
    struct list node;
    struct relay relay;
};

static struct {
    struct link *link;
    int fd;
    struct watch watch;
    struct timer nap;
    struct list connections;
    size_t count;
    uint32_t next_stream;
} proxy = { .connections = { &proxy.connections, &proxy.connections },
            .next_stream = STREAM_FIRST_RELAY };

static void on_gone(struct relay *relay)
{
    struct connection *connection = CONTAINER_OF(relay, struct connection, relay);
    list_remove(&connection->node);
    free(connection);
    proxy.count--;
}

static void on_listener(struct watch *watch, uint32_t events);

static void on_nap_over(struct timer *timer)
{
    watch_start(&proxy.watch, proxy.fd, EPOLLIN, on_listener);
}

static void on_listener(struct watch *watch, uint32_t events)
{
    static const struct relay_events relayed = { .gone = on_gone };
    bool has_room = proxy.count < RELAYS_MAX && proxy.next_stream < UINT32_MAX;
    int fd = has_room ? accept4(proxy.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd < 0) {
        watch_stop(watch);
        timer_start(&proxy.nap, NAP_MS, on_nap_over);
        return;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    list_append(&proxy.connections, &connection->node);
    proxy.count++;
    relay_init(&connection->relay, proxy.link, proxy.next_stream++, true, &relayed);
    link_send(proxy.link, connection->relay.stream, MESSAGE_RELAY_OPEN, slice_of(""));
    relay_attach(&connection->relay, fd);
}

void proxy_start(struct link *link)
{
    const struct sockaddr_in address = { .sin_family = AF_INET,
                                         .sin_port = htons(PROXY_PORT),
                                         .sin_addr = { htonl(INADDR_LOOPBACK) } };
    proxy.link = link;
    proxy.fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (proxy.fd < 0 || bind(proxy.fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(proxy.fd, SOMAXCONN) < 0)
        die("init: cannot listen on the proxy's port: %m");

    /* Loopback has no congestion, and a host's BBR would spend time pacing it. */
    setsockopt(proxy.fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    on_nap_over(&proxy.nap);
}

bool proxy_take(uint32_t stream, unsigned type, struct wire *fields)
{
    list_for_each (connection, &proxy.connections, struct connection, node)
        if (connection->relay.stream == stream)
            return relay_admit(&connection->relay, type) >= (int64_t)fields->rest.length &&
                   relay_take(&connection->relay, type, fields);
    return false;
}
