#include "server/egress/dial.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/work.h"
#include "server/egress/proxy_head.h"

enum { MOST_LOOKUPS = 2, MOST_ADDRESSES = 8 };
enum { LOOKUP_MS = 20000, ATTEMPT_MS = 4000, LAST_ATTEMPT_MS = 20000 };

struct dial_queue {
    unsigned lookups;
    bool freed;
};

static struct list waiting = { &waiting, &waiting }; /* Dials whose lookups have yet to start. */

struct dial {
    struct list node;
    struct dial_queue *queue;
    struct share *share;
    struct destination destination;
    const struct upstream *upstream;
    bool tunnels;
    dial_handler *done;
    void *owner;
    atomic_bool cancelled;

    struct job job;
    bool looking_up;
    struct in6_addr addresses[MOST_ADDRESSES];
    size_t count, tried;
    struct error error;

    int fd;
    struct watch watch;
    struct timer deadline;
    struct buffer answer; /* The upstream proxy's. */
};

static void hang_up(struct dial *dial)
{
    watch_stop(&dial->watch);
    timer_stop(&dial->deadline);
    fd_drop(&dial->fd);
}

void dial_cancel(struct dial *dial)
{
    dial->cancelled = true;
    hang_up(dial);
    if (dial->looking_up)
        return;
    list_remove(&dial->node);
    buffer_drop(&dial->answer);
    free(dial);
}

static void finish(struct dial *dial, bool ok)
{
    watch_stop(&dial->watch);
    dial->done(dial->owner, ok ? fd_take(&dial->fd) : -1, ok ? NULL : &dial->error);
    dial_cancel(dial);
}

/* The upstream proxy */

/* Reads no further than the answer's end: what follows is the destination's. */
static void on_answer(struct watch *watch, uint32_t events)
{
    struct dial *dial = CONTAINER_OF(watch, struct dial, watch);
    struct buffer *answer = &dial->answer;
    ssize_t count = 1;
    while (answer->length < 4 * KIB && proxy_head_length(buffer_slice(answer)) == 0 &&
           (count = read(dial->fd, buffer_reserve(answer, 1), 1)) == 1)
        buffer_commit(answer, 1);
    if (count < 0 && errno == EAGAIN)
        return;

    struct slice words = buffer_slice(answer);
    bool is_whole = proxy_head_length(words) > 0;
    slice_split(&words, ' ');
    long status = is_whole ? strtol(words.data, NULL, 10) : 0;
    error_set(&dial->error, ERROR_UNAVAILABLE, "the operator's upstream proxy answered %ld",
              status);
    if (status == 0)
        error_set(&dial->error, ERROR_UNAVAILABLE, "the operator's upstream proxy gave no answer");
    finish(dial, status / 100 == 2);
}

static void ask_upstream(struct dial *dial)
{
    OWNED_STRING target = destination_format(&dial->destination, 0);
    OWNED_STRING request = xasprintf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target, target,
                                     dial->upstream->authorization);
    (void)send(dial->fd, request, strlen(request), MSG_NOSIGNAL); /* A new socket has the room. */
    watch_start(&dial->watch, dial->fd, EPOLLIN, on_answer);
}

/* Connecting */

static const struct destination *next_hop(const struct dial *dial)
{
    return dial->upstream != NULL ? &dial->upstream->where : &dial->destination;
}

static void try_next(struct dial *dial);

static void note_failure(struct dial *dial, int cause)
{
    error_set(&dial->error, ERROR_UNAVAILABLE, "cannot connect to %s: %s",
              dial->upstream != NULL ? "the operator's upstream proxy" : dial->destination.host,
              strerror(cause));
}

static void on_connected(struct watch *watch, uint32_t events)
{
    struct dial *dial = CONTAINER_OF(watch, struct dial, watch);
    int cause = 0;
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    if (cause != 0) {
        note_failure(dial, cause);
        try_next(dial);
    } else if (dial->upstream != NULL && dial->tunnels) {
        ask_upstream(dial);
    } else {
        finish(dial, true);
    }
}

static void on_deadline(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, deadline);
    note_failure(dial, ETIMEDOUT);
    try_next(dial);
}

static void try_next(struct dial *dial)
{
    buffer_drop(&dial->answer);
    while (dial->tried < dial->count) {
        struct sockaddr_storage address;
        socklen_t size =
            address_to_socket(&dial->addresses[dial->tried++], next_hop(dial)->port, &address);
        hang_up(dial);
        dial->fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->fd < 0 ||
            (connect(dial->fd, (struct sockaddr *)&address, size) < 0 && errno != EINPROGRESS)) {
            note_failure(dial, errno);
            continue;
        }
        setsockopt(dial->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        watch_start(&dial->watch, dial->fd, EPOLLOUT, on_connected);
        timer_start(&dial->deadline, dial->tried < dial->count ? ATTEMPT_MS : LAST_ATTEMPT_MS,
                    on_deadline);
        return;
    }
    finish(dial, false);
}

/* Resolving and vetting, on a worker */

static bool is_allowed(const struct in6_addr *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return policy_allows_address(address, true);
    bool is_own = false;
    struct in6_addr own;
    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next)
        is_own |= address_from_socket(&own, each->ifa_addr) && IN6_ARE_ADDR_EQUAL(&own, address);
    freeifaddrs(interfaces);
    return policy_allows_address(address, is_own);
}

static void refuse(struct dial *dial)
{
    error_set(&dial->error, ERROR_FORBIDDEN,
              "%s leads to a private address, or to the server's own machine. Only the operator "
              "can allow that (allow_addresses)",
              dial->destination.host);
}

static void resolve(struct dial *dial, const struct destination *hop, bool vets)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
                                    .ai_flags = hop->is_address ? AI_NUMERICHOST : 0 };
    struct addrinfo *found;
    int status = getaddrinfo(hop->host, NULL, &hints, &found);
    if (status != 0) {
        error_set(&dial->error, ERROR_UNAVAILABLE, "cannot find %s: %s",
                  vets ? hop->host : "the operator's upstream proxy", gai_strerror(status));
        return;
    }
    refuse(dial);
    for (const struct addrinfo *each = found; each != NULL && dial->count < MOST_ADDRESSES;
         each = each->ai_next) {
        struct in6_addr *address = &dial->addresses[dial->count];
        dial->count +=
            address_from_socket(address, each->ai_addr) && (!vets || is_allowed(address));
    }
    freeaddrinfo(found);
}

/* What can be told without resolving it. The rest is the upstream proxy's to judge. */
static bool may_be_passed_on(const struct destination *destination)
{
    const char *dot = strrchr(destination->host, '.');
    struct in6_addr address;
    if (destination->is_address)
        return address_parse(&address, destination->host) && is_allowed(&address);
    return strcmp(dot != NULL ? dot + 1 : destination->host, "localhost") != 0;
}

static void look_up(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    const struct in6_addr *pinned = policy_pin(next_hop(dial)->host);
    if (dial->cancelled)
        return;
    if (dial->upstream != NULL && !may_be_passed_on(&dial->destination))
        refuse(dial);
    else if (pinned != NULL)
        dial->addresses[dial->count++] = *pinned;
    else
        resolve(dial, next_hop(dial), dial->upstream == NULL);
}

static void on_looked_up(struct job *job);

static void look_up_if_allowed(struct dial *dial)
{
    if (dial->queue->lookups == MOST_LOOKUPS || !share_take_resolver(dial->share))
        return;
    list_remove(&dial->node);
    dial->queue->lookups++;
    dial->looking_up = true;
    work_submit(LANE_RESOLVE, &dial->job, look_up, on_looked_up);
}

static void on_looked_up(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    dial->looking_up = false;
    share_return_resolver(dial->share);
    if (--dial->queue->lookups == 0 && dial->queue->freed)
        free(dial->queue);
    list_for_each (next, &waiting, struct dial, node)
        look_up_if_allowed(next);
    if (dial->cancelled)
        dial_cancel(dial);
    else
        try_next(dial);
}

/* A worker may still be using the dial, and its error. */
static void on_lookup_deadline(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, deadline);
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "looking up the way to %s took too long",
              dial->destination.host);
    dial->done(dial->owner, -1, &err);
    dial_cancel(dial);
}

struct dial_queue *dial_queue_new(void)
{
    return xcalloc(1, sizeof(struct dial_queue));
}

void dial_queue_free(struct dial_queue *queue)
{
    queue->freed = true;
    if (queue->lookups == 0)
        free(queue);
}

struct dial *dial_start(struct dial_queue *queue, struct share *share,
                        const struct destination *destination, bool tunnels, dial_handler *done,
                        void *owner)
{
    struct dial *dial = xcalloc(1, sizeof *dial);
    *dial = (struct dial){ .queue = queue,
                           .share = share,
                           .destination = *destination,
                           .upstream = policy_upstream(destination),
                           .tunnels = tunnels,
                           .done = done,
                           .owner = owner,
                           .fd = -1 };
    timer_start(&dial->deadline, LOOKUP_MS, on_lookup_deadline);
    list_append(&waiting, &dial->node);
    look_up_if_allowed(dial);
    return dial;
}
