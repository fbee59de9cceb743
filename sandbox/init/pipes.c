#include "sandbox/init/pipes.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

enum { SMALL_READ_BYTES = 1024, EAGER_READS = 256 };

static char scratch[64 * KIB];

static size_t drain(struct pipe *pipe)
{
    struct pipes *pipes = pipe->pipes;
    size_t waiting = fd_unread_bytes(pipe->fd);
    for (size_t left = waiting; left > 0;) {
        ssize_t count = read(pipe->fd, scratch, MIN(left, sizeof scratch));
        if (count <= 0)
            break;
        left -= (size_t)count;
        if (pipes->capture != NULL)
            capture_add(pipes->capture, (enum text_stream)(pipe - pipes->of),
                        (struct slice){ scratch, (size_t)count });
    }
    return waiting;
}

static void on_pipe(struct watch *watch, uint32_t events);

static void on_nap_over(struct timer *timer)
{
    struct pipe *pipe = CONTAINER_OF(timer, struct pipe, nap);
    watch_start(&pipe->watch, pipe->fd, EPOLLIN, on_pipe);
}

static void on_pipe(struct watch *watch, uint32_t events)
{
    struct pipe *pipe = CONTAINER_OF(watch, struct pipe, watch);
    size_t count = drain(pipe);
    if (count == 0 && (events & EPOLLHUP)) {
        watch_stop(watch);
    } else if (count < SMALL_READ_BYTES && ++pipe->small_reads > EAGER_READS) {
        /* Waking us costs a print more than all else that it does, so let many pile up. */
        watch_stop(watch);
        timer_start(&pipe->nap, 1, on_nap_over);
    }
}

void pipes_open(struct pipes *pipes, int stdout_fd, int stderr_fd, struct capture *capture)
{
    *pipes = (struct pipes){ .capture = capture,
                             .of = { { pipes, .fd = stdout_fd }, { pipes, .fd = stderr_fd } } };
    for (int i = 0; i < TEXT_STREAM_COUNT; i++) {
        fd_set_nonblocking(pipes->of[i].fd);
        watch_start(&pipes->of[i].watch, pipes->of[i].fd, EPOLLIN, on_pipe);
    }
}

void pipes_drain(struct pipes *pipes)
{
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        drain(&pipes->of[i]);
}

void pipes_direct(struct pipes *pipes, struct capture *capture)
{
    pipes_drain(pipes);
    pipes->capture = capture;
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        pipes->of[i].small_reads = 0;
}

static void on_orphaned_pipe(struct watch *watch, uint32_t events)
{
    int fd = watch->fd;
    if (read(fd, scratch, sizeof scratch) != 0)
        return;
    watch_stop(watch);
    free(watch);
    close(fd);
}

void pipes_close(struct pipes *pipes)
{
    /* Closing now would kill the jobs that still print. */
    for (int i = 0; i < TEXT_STREAM_COUNT; i++) {
        watch_stop(&pipes->of[i].watch);
        timer_stop(&pipes->of[i].nap);
        watch_start(xcalloc(1, sizeof(struct watch)), fd_take(&pipes->of[i].fd), EPOLLIN,
                    on_orphaned_pipe);
    }
}
