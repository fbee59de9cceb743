#include "sandbox/init/kernel.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/pipes.h"
#include "sandbox/init/run.h"
#include "sandbox/init/twin.h"

#define READ_BYTES (64 * KIB)

struct kernel {
    struct list node;
    struct link *link;
    uint32_t stream, cells;
    pid_t pid; /* 0 once it has died, while its twin waits to be woken. */
    int fds[HELLO_FD_COUNT];
    struct pipes pipes;
    struct watch channel;
    struct buffer in, out;
    bool cut_off;    /* It has been killed, and is no longer listened to. */
    struct run *run; /* NULL between cells, when output is thrown away. */
    bool runs_cell;  /* And not a chore, which leaves the variables alone. */
    int64_t inherited_bytes, held_bytes, most_bytes;
    int64_t provided_bytes; /* What it held when the server last made room for a twin. */

    struct twin twin;
    bool twin_replaced; /* Once is enough: what kills twins may kill every one. */
    bool spared;        /* As it was while it was a twin. */
};

static struct list kernels = { &kernels, &kernels };

struct kernel *kernel_find(uint32_t stream)
{
    list_for_each (kernel, &kernels, struct kernel, node)
        if ((kernel->stream == stream && kernel->pid > 0) ||
            (kernel->run != NULL && kernel->run->capture.stream == stream))
            return kernel;
    return NULL;
}

bool kernel_has_pid(pid_t pid)
{
    list_for_each (kernel, &kernels, struct kernel, node)
        if (kernel->pid == pid || kernel->twin.pid == pid)
            return true;
    return false;
}

static void finish_run(struct kernel *kernel, int wait_status)
{
    if (kernel->run == NULL)
        return;
    pipes_direct(&kernel->pipes, NULL);
    run_finish(kernel->run, wait_status);
    free(kernel->run);
    kernel->run = NULL;
}

static void cut_off(struct kernel *kernel)
{
    kernel->cut_off = true;
    kill(kernel->pid, SIGKILL); /* If it is dying anyway, its own status stands. */
}

static void on_twin_died(struct twin *twin);

static void order_twin(struct kernel *kernel)
{
    if (!kernel->twin.exists && kernel->out.length == 0)
        twin_order(&kernel->twin, kernel->fds[HELLO_CHANNEL], on_twin_died);
}

/* The cgroup's limit includes room for the twin, which Linux would let the kernel keep. */
static bool on_done(struct kernel *kernel)
{
    struct run *run = kernel->run;
    if (run == NULL)
        return true;
    int64_t all_bytes = process_held_bytes(kernel->pid);
    run->kernel_bytes = MAX(all_bytes - kernel->inherited_bytes, 0);
    if (kernel->runs_cell && run->kernel_bytes > kernel->most_bytes) {
        run->flags |= END_OVER_MEMORY;
        return false;
    }
    kernel->held_bytes = run->kernel_bytes;
    bool had_twin = kernel->twin.exists;
    if (kernel->runs_cell)
        twin_outdate(&kernel->twin);
    finish_run(kernel, 0);

    /* If the room that the server last made will do, the fork need not wait for its word. */
    if (had_twin && kernel->held_bytes <= kernel->provided_bytes + (int64_t)MIB)
        order_twin(kernel);
    return true;
}

/* What is in the pipes was written first: the kernel waits at a barrier after each of these. */
static void relay(struct kernel *kernel, enum message_type type, struct slice fields)
{
    if (kernel->run == NULL)
        return;
    pipes_drain(&kernel->pipes);
    capture_flush(&kernel->run->capture);
    link_send(kernel->link, kernel->run->capture.stream, type, fields);
}

static bool handle(struct kernel *kernel, uint32_t type, struct slice fields)
{
    switch (type) {
    case MESSAGE_BEGUN:
        twin_drop_former(&kernel->twin); /* Whether or not a newer one was made. */
        if (kernel->run != NULL)
            run_begun(kernel->run);
        return true;
    case MESSAGE_BARRIER:
        pipes_drain(&kernel->pipes);
        return eventfd_write(kernel->fds[HELLO_BARRIER], 1) == 0;
    case MESSAGE_DISPLAY:
    case MESSAGE_DROPPED:
    case MESSAGE_CLEAR:
    case MESSAGE_FAILURE:
    case MESSAGE_PROMPT:
        relay(kernel, type, fields);
        return true;
    case MESSAGE_DONE:
        return on_done(kernel);
    default:
        return false;
    }
}

/* Reads at most `most` bytes. False if the channel is of no more use. */
static bool read_channel(struct kernel *kernel, size_t most)
{
    struct buffer *in = &kernel->in;
    ssize_t count = read(kernel->fds[HELLO_CHANNEL], buffer_reserve(in, most), most);
    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    buffer_commit(in, (size_t)count);

    struct channel_header header;
    while (in->length >= sizeof header) {
        memcpy(&header, in->data, sizeof header);
        if (header.length > DISPLAY_MAX_BYTES)
            return false;
        if (in->length < sizeof header + header.length)
            break;
        if (!handle(kernel, header.type, (struct slice){ in->data + sizeof header, header.length }))
            return false;
        buffer_consume(in, sizeof header + header.length);
    }
    if (in->length == 0)
        buffer_drop(in);
    return true;
}

static void write_channel(struct kernel *kernel)
{
    ssize_t sent =
        send(kernel->fds[HELLO_CHANNEL], kernel->out.data, kernel->out.length, MSG_NOSIGNAL);
    if (sent > 0)
        buffer_consume(&kernel->out, (size_t)sent);
    if (kernel->out.length == 0 || (sent < 0 && errno != EAGAIN))
        buffer_drop(&kernel->out);
}

static void on_channel(struct watch *watch, uint32_t events);

static void watch_channel(struct kernel *kernel)
{
    /* A cell that is being stopped must be heard to end, however slow its client. */
    const struct run *run = kernel->run;
    bool congested = run != NULL && (capture_is_backlogged(&run->capture) ||
                                     (capture_is_full(&run->capture) && !run_is_stopping(run)));
    if (kernel->cut_off || congested)
        watch_stop(&kernel->channel);
    else
        watch_start(&kernel->channel, kernel->fds[HELLO_CHANNEL],
                    EPOLLIN | (kernel->out.length > 0 ? EPOLLOUT : 0), on_channel);
}

static void on_channel(struct watch *watch, uint32_t events)
{
    struct kernel *kernel = CONTAINER_OF(watch, struct kernel, channel);
    if (events & EPOLLOUT)
        write_channel(kernel);
    if (events != EPOLLOUT && !read_channel(kernel, READ_BYTES))
        cut_off(kernel);
    watch_channel(kernel);
}

static void kernel_send(struct kernel *kernel, enum message_type type, struct slice fields)
{
    struct channel_header header = { type, (uint32_t)fields.length };
    buffer_append(&kernel->out, &header, sizeof header);
    buffer_add(&kernel->out, fields);
    write_channel(kernel);
    watch_channel(kernel);
}

void kernel_adopt(struct link *link, const struct kernel_hello *hello, const int *fds,
                  int64_t inherited_bytes)
{
    struct kernel *kernel = xcalloc(1, sizeof *kernel);
    *kernel = (struct kernel){ .link = link, .stream = hello->stream, .pid = hello->pid };
    memcpy(kernel->fds, fds, sizeof kernel->fds);
    kernel->inherited_bytes = inherited_bytes;
    list_append(&kernels, &kernel->node);

    pipes_open(&kernel->pipes, fds[HELLO_STDOUT], fds[HELLO_STDERR], NULL);
    fd_set_nonblocking(fds[HELLO_CHANNEL]);
    watch_channel(kernel);
    link_send(link, kernel->stream, MESSAGE_KERNEL_READY, slice_of(""));
}

bool kernel_execute(struct kernel *kernel, uint32_t stream, struct wire *fields)
{
    int64_t timeout_ms = (int64_t)wire_number(fields);
    int64_t grace_ms = (int64_t)wire_number(fields);
    int64_t most_bytes = (int64_t)wire_number(fields);
    struct slice for_kernel = fields->rest;
    size_t keep_bytes = wire_number(fields);
    uint64_t count = wire_number(fields);
    enum flow flow = wire_number(fields) & MANNER_WHOLE ? FLOW_WHOLE : FLOW_CLIPPED;
    if (fields->broken || kernel->run != NULL)
        return false;

    kernel->most_bytes = most_bytes;
    kernel->runs_cell = count > 0;
    if (kernel->runs_cell && kernel->spared) {
        process_set_expendable(kernel->pid, true);
        kernel->spared = false;
    }

    uint64_t tag = process_tag(kernel->stream, ++kernel->cells);
    kernel->run = xcalloc(1, sizeof *kernel->run);
    *kernel->run = (struct run){
        .capture = { .link = kernel->link,
                     .stream = stream,
                     .keep_bytes = keep_bytes,
                     .flow = flow },
        .stopping = kernels_resume,
        .leader = kernel->pid,
        .others = { tag, kernel_has_pid },
        .grace_ms = grace_ms,
    };
    run_start(kernel->run, timeout_ms);
    pipes_direct(&kernel->pipes, &kernel->run->capture);

    OWNED_BUFFER request = { 0 };
    wire_put_number(&request, tag);
    buffer_add(&request, for_kernel);
    kernel_send(kernel, MESSAGE_EXECUTE, buffer_slice(&request));
    return true;
}

bool kernel_obey(struct kernel *kernel, unsigned type, struct wire *fields)
{
    if (type == MESSAGE_CONFIGURE || type == MESSAGE_INPUT)
        kernel_send(kernel, type, fields->rest);
    else if (type == MESSAGE_TWIN)
        kernel_set_twin(kernel, wire_number(fields) != 0);
    else if (type == MESSAGE_STOP && kernel->run != NULL)
        run_stop(kernel->run);
    else if (type == MESSAGE_FLOW && kernel->run != NULL)
        capture_set_flow(&kernel->run->capture, (enum flow)wire_number(fields));
    else
        return false;
    watch_channel(kernel);
    return true;
}

static void on_twin_died(struct twin *twin)
{
    struct kernel *kernel = CONTAINER_OF(twin, struct kernel, twin);
    if (kernel->pid > 0 && kernel->run == NULL && !kernel->twin_replaced) {
        order_twin(kernel);
        kernel->twin_replaced = true;
    }
}

void kernel_set_twin(struct kernel *kernel, bool wanted)
{
    kernel->twin_replaced = false;
    kernel->provided_bytes = kernel->held_bytes;
    if (wanted)
        order_twin(kernel);
    else
        twin_drop(&kernel->twin);
}

static void report_gone(struct link *link, uint32_t stream, enum left_behind left)
{
    link_send_number(link, stream, MESSAGE_KERNEL_GONE, left);
    link_retire(link, stream);
}

static void free_kernel(struct kernel *kernel)
{
    twin_drop(&kernel->twin);
    fd_drop(&kernel->fds[HELLO_BARRIER]);
    pipes_close(&kernel->pipes);
    list_remove(&kernel->node);
    free(kernel);
}

void kernel_end(struct link *link, uint32_t stream)
{
    list_for_each (kernel, &kernels, struct kernel, node) {
        if (kernel->stream != stream)
            continue;
        if (kernel->pid == 0) {
            free_kernel(kernel);
            break;
        }
        twin_drop(&kernel->twin);
        cut_off(kernel);
        watch_channel(kernel);
        return;
    }
    link_retire(link, stream);
}

void kernel_ended(struct kernel *kernel, int wait_status)
{
    size_t last_words = fd_unread_bytes(kernel->fds[HELLO_CHANNEL]);
    if (!kernel->cut_off && last_words > 0)
        (void)read_channel(kernel, last_words);
    enum left_behind left = twin_is_ready(&kernel->twin)    ? LEFT_TWIN
                            : twin_fall_back(&kernel->twin) ? LEFT_FORMER_TWIN
                                                            : LEFT_NOTHING;
    if (kernel->run != NULL)
        kernel->run->flags |= END_KERNEL_DIED;
    finish_run(kernel, wait_status);
    report_gone(kernel->link, kernel->stream, left);

    kernel->pid = 0;
    kernel->cut_off = true;
    watch_stop(&kernel->channel);
    fd_drop(&kernel->fds[HELLO_CHANNEL]);
    buffer_drop(&kernel->in);
    buffer_drop(&kernel->out);
    if (left == LEFT_NOTHING)
        free_kernel(kernel);
}

void kernel_was_reaped(struct link *link, uint32_t stream, int wait_status)
{
    struct kernel *kernel = kernel_find(stream);
    if (kernel != NULL)
        kernel_ended(kernel, wait_status);
    else
        report_gone(link, stream, LEFT_NOTHING); /* It never came to the door. */
}

void kernel_wake_twin(struct link *link, uint32_t stream, uint32_t former_stream)
{
    list_for_each (kernel, &kernels, struct kernel, node) {
        if (kernel->stream != former_stream || kernel->pid > 0)
            continue;
        if (!twin_is_ready(&kernel->twin)) {
            free_kernel(kernel);
            break;
        }
        eventfd_t unheard;
        (void)eventfd_read(kernel->fds[HELLO_BARRIER], &unheard);
        kernel->fds[HELLO_CHANNEL] = twin_take(&kernel->twin, &kernel->pid);
        kernel->stream = stream;
        kernel->cut_off = false;
        kernel->spared = true; /* Whatever ran the kernel out of memory may still be at it. */
        watch_channel(kernel);
        link_send(link, stream, MESSAGE_KERNEL_READY, slice_of(""));
        return;
    }
    report_gone(link, stream, LEFT_NOTHING);
}

void kernel_child_ended(pid_t pid, int wait_status)
{
    list_for_each (kernel, &kernels, struct kernel, node)
        if (kernel->pid == pid)
            kernel_ended(kernel, wait_status);
}

void kernels_resume(void)
{
    list_for_each (kernel, &kernels, struct kernel, node)
        watch_channel(kernel);
}

void kernels_kill_background(void)
{
    processes_kill(&(struct selection){ TAG_ANY, kernel_has_pid });
}
