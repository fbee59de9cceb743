#include "server/egress/egress.h"

#include <sys/socket.h>

#include "sandbox/protocol.h"
#include "server/egress/tunnel.h"

void egress_start(struct egress *egress, struct link *link, const struct egress_owner *owner)
{
    *egress = (struct egress){ .link = link, .owner = owner, .dials = dial_queue_new() };
    list_init(&egress->tunnels);

    /* With the usual size, most of a download would be copied once more, into the link's queue. */
    setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &(int){ RELAY_INWARD_BYTES / 2 }, sizeof(int));
}

void egress_stop(struct egress *egress)
{
    if (egress->dials == NULL)
        return;
    list_for_each (tunnel, &egress->tunnels, struct tunnel, node)
        tunnel_free(tunnel);
    dial_queue_free(egress->dials);
    egress->dials = NULL;
}

void egress_review(struct egress *egress)
{
    list_for_each (tunnel, &egress->tunnels, struct tunnel, node)
        tunnel_review(tunnel);
}

static struct tunnel *find(const struct egress *egress, uint32_t stream)
{
    list_for_each (tunnel, &egress->tunnels, struct tunnel, node)
        if (tunnel->relay.stream == stream)
            return tunnel;
    return NULL;
}

int64_t egress_admit(const struct egress *egress, uint32_t stream, unsigned type)
{
    /* Init may be done with one a moment before we are. */
    if (type == MESSAGE_RELAY_OPEN)
        return stream > egress->last_stream && egress->count < 2 * (size_t)RELAYS_MAX ? 0 : -1;
    const struct tunnel *tunnel = find(egress, stream);
    return tunnel != NULL ? relay_admit(&tunnel->relay, type) : -1;
}

bool egress_take(struct egress *egress, uint32_t stream, unsigned type, struct wire *fields)
{
    if (type != MESSAGE_RELAY_OPEN)
        return relay_take(&find(egress, stream)->relay, type, fields);
    egress->last_stream = stream;
    tunnel_open(egress, stream);
    return true;
}
