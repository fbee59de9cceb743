#include "sandbox/init/pipes.h"

#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

enum { SMALL_READ_BYTES = 1024, EAGER_READS = 256, FULL_NAP_MS = 4 };

static char scratch[64 * KIB];

static bool is_terminal(const struct pipes *pipes)
{
    return pipes->of[TEXT_STDERR].fd < 0;
}

static size_t drain(struct pipe *pipe)
{
    /* A terminal does not count what is still on its way through it, but holds less than this. */
    struct pipes *pipes = pipe->pipes;
    size_t waiting = is_terminal(pipes) ? 2 * sizeof scratch : fd_unread_bytes(pipe->fd);
    size_t left = waiting;
    while (left > 0) {
        ssize_t count = read(pipe->fd, scratch, MIN(left, sizeof scratch));
        if (count <= 0)
            break;
        left -= (size_t)count;
        if (pipes->capture != NULL)
            capture_add(pipes->capture, (enum text_stream)(pipe - pipes->of),
                        (struct slice){ scratch, (size_t)count });
    }
    return waiting - left;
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
    if (pipe->pipes->capture != NULL && capture_is_full(pipe->pipes->capture)) {
        watch_stop(watch);
        timer_start(&pipe->nap, FULL_NAP_MS, on_nap_over);
        return;
    }
    size_t count = drain(pipe);
    if (count == 0 && (events & EPOLLHUP)) {
        watch_stop(watch);
        if (pipe->pipes->hung_up != NULL)
            pipe->pipes->hung_up(pipe->pipes);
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
    for (int i = 0; i < TEXT_STREAM_COUNT && pipes->of[i].fd >= 0; i++) {
        fd_set_nonblocking(pipes->of[i].fd);
        watch_start(&pipes->of[i].watch, pipes->of[i].fd, EPOLLIN, on_pipe);
    }
}

void pipes_drain(struct pipes *pipes)
{
    for (int i = 0; i < TEXT_STREAM_COUNT && pipes->of[i].fd >= 0; i++)
        drain(&pipes->of[i]);
}

bool pipes_have_writers(const struct pipes *pipes)
{
    struct pollfd ends[] = { { .fd = pipes->of[TEXT_STDOUT].fd },
                             { .fd = pipes->of[TEXT_STDERR].fd } };
    return poll(ends, LENGTH(ends), 0) <
           (int)LENGTH(ends); /* With no events asked for, only POLLHUP counts. */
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
    bool hangs_up = is_terminal(pipes);
    for (int i = 0; i < TEXT_STREAM_COUNT; i++) {
        watch_stop(&pipes->of[i].watch);
        timer_stop(&pipes->of[i].nap);
        if (hangs_up)
            fd_drop(&pipes->of[i].fd);
        else /* Closing now would kill the jobs that still print. */
            watch_start(xcalloc(1, sizeof(struct watch)), fd_take(&pipes->of[i].fd), EPOLLIN,
                        on_orphaned_pipe);
    }
}
