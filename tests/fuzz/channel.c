/* What a kernel writes to init during a cell, before it dies. Nothing is really signalled. */
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/run.h"
#include "tests/fuzz/fuzz.h"

enum { KERNEL = 1, CELL = 2, NO_SUCH_PID = INT32_MAX };

int __wrap_kill(pid_t pid, int signal_number);
void __wrap_processes_kill(const struct selection *selection);
unsigned __wrap_processes_signal(const struct selection *selection, int signal_number);
void __wrap_artifacts_begin(struct artifacts *artifacts);
bool __wrap_artifacts_end(struct artifacts *artifacts, struct link *link, uint32_t stream);

int __wrap_kill(pid_t pid, int signal_number)
{
    require(pid == NO_SUCH_PID);
    return 0;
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

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return DISPLAY_MAX_BYTES;
}

/* A kernel can forge its output, but not the messages that are init's own. */
static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    static const unsigned next[] = { MESSAGE_KERNEL_READY, MESSAGE_END, MESSAGE_KERNEL_GONE };
    require(stage != GONE && stream == (stage == RUNNING ? CELL : KERNEL));
    if (type == next[stage])
        stage++;
    else
        require(stage == RUNNING && type >= MESSAGE_DISPLAY && type <= MESSAGE_FAILURE);
    return true;
}

static void on_broken(struct link *link, const char *why)
{
    violated(__FILE__, __LINE__, "the link stays whole");
}

/* One end of a connection whose other end has written `said` and gone. */
static int finished_connection(struct slice said)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    require(fd_write_all(ends[1], said.data, said.length));
    close(ends[1]);
    return ends[0];
}

static void start_cell(struct kernel *kernel)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, INT32_MAX);
    wire_put_number(&fields, KIB);
    wire_put_number(&fields, 1);
    require(kernel_execute(kernel, CELL, &(struct wire){ .rest = buffer_slice(&fields) }));
}

static void fuzz(struct slice input)
{
    static const struct link_events events = { .admit = admit,
                                               .message = on_message,
                                               .broken = on_broken };
    struct link init;
    struct link server;
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&init, ends[0], &events);
    link_open(&server, ends[1], &events);
    stage = STARTING;

    const int fds[HELLO_FD_COUNT] = {
        [HELLO_STDOUT] = finished_connection(slice_of("")),
        [HELLO_STDERR] = finished_connection(slice_of("")),
        [HELLO_CHANNEL] = finished_connection(input),
        [HELLO_BARRIER] = eventfd(0, 0),
    };
    kernel_adopt(&init, &(struct kernel_hello){ KERNEL, NO_SUCH_PID }, fds);
    struct kernel *kernel = kernel_find(KERNEL);
    start_cell(kernel);
    if (input.length % 2 == 0)
        turn_without_sleeping(); /* Otherwise all of it is read as last words. */
    kernel_ended(kernel, 0);
    for (int i = 0; i < 3; i++)
        turn_without_sleeping();
    require(stage == GONE);
    link_close(&init);
    link_close(&server);
}
