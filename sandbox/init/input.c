#include "sandbox/init/input.h"

#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"

static void on_room(struct watch *watch, uint32_t events)
{
    struct input *input = CONTAINER_OF(watch, struct input, watch);
    ssize_t count = write(input->fd, input->waiting.data, input->waiting.length);

    /* A terminal that nobody has open says only to try again. */
    if (count < 0)
        count = errno == EAGAIN && !(events & EPOLLHUP) ? 0 : (ssize_t)input->waiting.length;
    if (count > 0)
        link_send_number(input->link, input->stream, MESSAGE_TAKEN, (uint64_t)count);
    buffer_consume(&input->waiting, (size_t)count);

    if (input->waiting.length > 0) {
        watch_start(watch, input->fd, EPOLLOUT, on_room);
        return;
    }
    watch_stop(watch);
    buffer_drop(&input->waiting);
    if (input->ends)
        fd_drop(&input->fd);
}

void input_add(struct input *input, struct slice bytes)
{
    buffer_add(&input->waiting, bytes);
    on_room(&input->watch, 0);
}

void input_end(struct input *input)
{
    input->ends = true;
    on_room(&input->watch, 0);
}

void input_close(struct input *input)
{
    watch_stop(&input->watch);
    buffer_drop(&input->waiting);
    fd_drop(&input->fd);
}
