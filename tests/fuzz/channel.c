/*
 * What a kernel writes to init during a cell before it dies, and what its twin does. The input is a
 * byte of choices, the twin's words, and then the kernel's. Nothing is really signalled.
 */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/run.h"
#include "tests/fuzz/fuzz.h"

enum { KERNEL = 1, CELL = 2, WOKEN = 3, NO_SUCH_PID = INT32_MAX };

enum choice {
    TWIN_BYTES = 15,
    TWIN_DIES_EARLY = 16,
    TWIN_DIES_LATE = 32, /* After it has been reported. */
    READ_IN_TIME = 64,   /* Otherwise all of it is read as last words. */
};

static pid_t twin_pid; /* What it claims, or 0. */

int __wrap_kill(pid_t pid, int signal_number);
void __wrap_process_set_expendable(pid_t pid, bool expendable);
void __wrap_processes_kill(const struct selection *selection);
unsigned __wrap_processes_signal(const struct selection *selection, int signal_number);
void __wrap_artifacts_begin(struct artifacts *artifacts);
bool __wrap_artifacts_end(struct artifacts *artifacts, struct link *link, uint32_t stream);

int __wrap_kill(pid_t pid, int signal_number)
{
    require(pid > 1 && (pid == NO_SUCH_PID || pid == twin_pid));
    return 0;
}

void __wrap_process_set_expendable(pid_t pid, bool expendable)
{
    require(pid > 1 && pid == twin_pid);
}

void __wrap_processes_kill(const struct selection *selection)
{
}

unsigned __wrap_processes_signal(const struct selection *selection, int signal_number)
{
    return 0;
}

void __wrap_artifacts_begin(struct artifacts *artifacts)
{
}

bool __wrap_artifacts_end(struct artifacts *artifacts, struct link *link, uint32_t stream)
{
    return true;
}

/* As the server sees it. */
static enum { STARTING, RUNNING, ENDED, GONE } stage;
static uint32_t kernel_stream;
static bool died_in_cell;
static uint64_t left;

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return DISPLAY_MAX_BYTES;
}

/* A kernel can forge its output, but not the messages that are init's own. */
static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    static const unsigned next[] = { MESSAGE_KERNEL_READY, MESSAGE_END, MESSAGE_KERNEL_GONE };
    require(stage != GONE && stream == (stage == RUNNING ? CELL : kernel_stream));
    if (type == MESSAGE_END)
        died_in_cell = (wire_number(fields) & END_KERNEL_DIED) != 0;
    if (type == MESSAGE_KERNEL_GONE)
        left = wire_number(fields);

    if (stream == WOKEN && stage == STARTING)
        stage = type == MESSAGE_KERNEL_READY ? ENDED : GONE;
    else if (type == next[stage])
        stage++;
    else
        require(stage == RUNNING &&
                (type == MESSAGE_PROMPT || (type >= MESSAGE_DISPLAY && type <= MESSAGE_FAILURE)));
    return true;
}

static void on_broken(struct link *link, const char *why)
{
    violated(__FILE__, __LINE__, "the link stays whole");
}

/* One end of a connection whose other end has written `said`, and will write no more. */
static int finished_connection(struct slice said, int *other)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    require(fd_write_all(ends[1], said.data, said.length) && shutdown(ends[1], SHUT_WR) == 0);
    if (other != NULL)
        *other = ends[1];
    else
        close(ends[1]);
    return ends[0];
}

/* Returns the twin's end of its channel. */
static int make_twin(struct kernel *kernel, int kernel_fd, struct slice said)
{
    struct channel_header request;
    int fds[PACKET_MAX_FDS];
    kernel_set_twin(kernel, true);
    require(packet_receive(kernel_fd, &request, sizeof request, fds));
    require(request.type == MESSAGE_TWIN && fd_count(fds, LENGTH(fds)) == 1);
    require(fd_write_all(fds[0], said.data, said.length));
    twin_pid = 0;
    if (said.length >= sizeof twin_pid)
        memcpy(&twin_pid, said.data, sizeof twin_pid);
    return fds[0];
}

static void deliver(void)
{
    for (int i = 0; i < 3; i++)
        turn_without_sleeping();
}

static void start_cell(struct kernel *kernel)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, KIB);
    wire_put_number(&fields, 1);
    wire_put_number(&fields, MANNER_LISTENS);
    require(kernel_execute(kernel, CELL, &(struct wire){ .rest = buffer_slice(&fields) }));
}

static void wake_twin(struct link *init, bool should_wake)
{
    stage = STARTING;
    kernel_stream = WOKEN;
    kernel_wake_twin(init, WOKEN, KERNEL);
    deliver();
    struct kernel *woken = kernel_find(WOKEN);
    require((woken != NULL) == should_wake && stage == (should_wake ? ENDED : GONE));
    if (woken != NULL)
        kernel_child_ended(twin_pid, 0);
    deliver();
    require(stage == GONE && left == LEFT_NOTHING);
}

static void play(struct link *init, unsigned choices, struct slice twin_says,
                 struct slice kernel_says)
{
    OWNED_FD kernel_fd = -1;
    const int fds[HELLO_FD_COUNT] = {
        [HELLO_STDOUT] = finished_connection(slice_of(""), NULL),
        [HELLO_STDERR] = finished_connection(slice_of(""), NULL),
        [HELLO_CHANNEL] = finished_connection(kernel_says, &kernel_fd),
        [HELLO_BARRIER] = eventfd(0, EFD_NONBLOCK),
    };
    stage = STARTING;
    kernel_stream = KERNEL;
    kernel_adopt(init, &(struct kernel_hello){ KERNEL, NO_SUCH_PID }, fds, 0);
    struct kernel *kernel = kernel_find(KERNEL);
    OWNED_FD twin_fd = make_twin(kernel, kernel_fd, twin_says);
    start_cell(kernel);
    if (choices & TWIN_DIES_EARLY)
        fd_drop(&twin_fd);
    if (choices & READ_IN_TIME)
        turn_without_sleeping();
    kernel_ended(kernel, 0);
    deliver();

    /* A twin from before a cell that has ended must not pass for a current one. */
    bool is_sound = twin_says.length == sizeof twin_pid && twin_pid > 1 && twin_fd >= 0;
    require(stage == GONE && (left == LEFT_TWIN) == (is_sound && died_in_cell));
    require(left == LEFT_NOTHING || is_sound);
    if (choices & TWIN_DIES_LATE)
        fd_drop(&twin_fd);
    wake_twin(init, left != LEFT_NOTHING && twin_fd >= 0);
    require(!kernel_has_pid(NO_SUCH_PID) && !kernel_has_pid(0));
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void fuzz(struct slice input)
{
    static const struct link_events events = { .admit = admit,
                                               .message = on_message,
                                               .broken = on_broken };
    if (input.length == 0)
        return;
    unsigned choices = (unsigned char)input.data[0];
    input = slice_from(input, 1);
    struct slice twin_says = { input.data, MIN(choices & TWIN_BYTES, input.length) };

    struct link init;
    struct link server;
    int ends[2];
    int descriptors = count_descriptors();
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&init, ends[0], &events);
    link_open(&server, ends[1], &events);
    play(&init, choices, twin_says, slice_from(input, twin_says.length));
    link_close(&init);
    link_close(&server);
    require(count_descriptors() == descriptors);
}
