/* What a peer writes. The first byte is the size of the pieces in which it is sent a second time.
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sandbox/link.h"
#include "sandbox/protocol.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_BYTES = 100, STREAMS = 4 };

static struct buffer heard;

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return stream < STREAMS ? MOST_BYTES : -1;
}

/* Answers, so that there is credit to give back. */
static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    require(link->fd >= 0 && stream < STREAMS && fields->rest.length <= MOST_BYTES);
    require(type != MESSAGE_CREDIT && type < MESSAGE_TYPE_COUNT);
    buffer_printf(&heard, "%u %u %zu:", stream, type, fields->rest.length);
    buffer_add(&heard, fields->rest);
    link_send(link, stream, type, fields->rest);
    if (type == MESSAGE_END)
        link_retire(link, stream);
    return type != MESSAGE_DONE;
}

static void on_broken(struct link *link, const char *why)
{
    require(link->fd < 0 && list_empty(&link->streams));
    buffer_puts(&heard, why != NULL ? why : "hung up");
}

static struct buffer listen_to(struct slice bytes, size_t step)
{
    static const struct link_events events = { .admit = admit,
                                               .message = on_message,
                                               .broken = on_broken };
    struct link link;
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    heard = (struct buffer){ 0 };
    link_open(&link, ends[0], &events);
    for (size_t at = 0; at < bytes.length && link.fd >= 0; at += step) {
        require(write(ends[1], bytes.data + at, MIN(step, bytes.length - at)) > 0);
        turn_without_sleeping();
    }
    close(ends[1]);
    while (link.fd >= 0)
        turn_without_sleeping();
    return heard;
}

static void fuzz(struct slice input)
{
    if (input.length == 0)
        return;
    OWNED_BUFFER whole = listen_to(slice_from(input, 1), input.length);
    OWNED_BUFFER pieces = listen_to(slice_from(input, 1), 5 + (unsigned char)input.data[0]);
    require(slice_equal(buffer_slice(&whole), buffer_slice(&pieces)));
}
