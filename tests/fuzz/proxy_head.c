/* A request to the proxy. What is passed on must mean to the next hop what it meant here. */
#include "server/egress/proxy_head.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(struct slice input)
{
    struct error err;
    struct proxy_head head;
    input.length = proxy_head_length(input);
    if (!proxy_head_parse(&head, input, &err)) {
        require(err.kind == ERROR_INVALID_REQUEST && strpbrk(err.message, "\r\n") == NULL);
        return;
    }
    const char *host = head.destination.host;
    require(host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")] == '\0');
    require((head.kind == HEAD_LOCAL) == (head.destination.port == 0));
    if (head.kind != HEAD_FORWARD)
        return;

    struct proxy_head next;
    OWNED_BUFFER passed = { 0 };
    proxy_head_forward(&head, "", &passed);
    require(proxy_head_parse(&next, buffer_slice(&passed), &err));
    require(next.kind == HEAD_FORWARD && next.body_bytes == head.body_bytes);
    require(strcmp(next.destination.host, host) == 0 &&
            next.destination.port == head.destination.port);

    int hops = 0;
    struct slice name;
    struct slice value;
    while (proxy_head_next(&next.headers, &name, &value))
        hops += proxy_head_is_hop(name);
    require(hops == 2); /* Our own Host and Connection. */
}
