#include "sandbox/init/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "sandbox/init/input.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/launch.h"
#include "sandbox/init/pipes.h"
#include "sandbox/init/run.h"

struct command {
    struct list node;
    struct run run;
    struct pipes pipes;
    struct input input;
    bool has_terminal;

    /* One whose output is wanted whole lingers after its exit, while its jobs can still print. */
    bool may_linger, lingering;
    int wait_status;
    struct timer patience;
};

static struct list commands = { &commands, &commands };

static void finish(struct command *command, int wait_status)
{
    timer_stop(&command->patience);
    input_close(&command->input);
    run_finish(&command->run, wait_status);
    list_remove(&command->node);
    free(command);
}

static void conclude(struct command *command)
{
    pipes_drain(&command->pipes);
    pipes_close(&command->pipes);
    finish(command, command->wait_status);
}

static void on_hung_up(struct pipes *pipes)
{
    if (!pipes_have_writers(pipes))
        conclude(CONTAINER_OF(pipes, struct command, pipes));
}

/* At the timeout. The command itself ended in time, so its jobs live on. */
static void on_patience_over(struct timer *timer)
{
    conclude(CONTAINER_OF(timer, struct command, patience));
}

static void linger(struct command *command)
{
    struct run *run = &command->run;
    command->lingering = true;
    command->pipes.hung_up = on_hung_up;
    run->leader = 0; /* Another process may get that number. */
    run->begun = false;
    timer_start(&command->patience, (run->deadline.deadline_us - clock_now_us()) / 1000,
                on_patience_over);
    timer_stop(&run->deadline);
}

/* gVisor has only the way by name. */
static int open_peer(int master, int flags)
{
    char path[32];
    int peer = ioctl(master, TIOCGPTPEER, flags);
    return peer < 0 && errno == ENOTTY && ptsname_r(master, path, sizeof path) == 0
               ? open(path, flags)
               : peer;
}

/* These two leave -1 for what there is none of, and what they have opened even if they fail. */

static bool open_pipes(bool listens, int ours[STDIO_COUNT], int theirs[STDIO_COUNT])
{
    for (int fd = listens ? STDIN_FILENO : STDOUT_FILENO; fd < STDIO_COUNT; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return false;
        ours[fd] = ends[fd == STDIN_FILENO];
        theirs[fd] = ends[fd != STDIN_FILENO];
    }
    return !listens || fd_set_nonblocking(ours[STDIN_FILENO]);
}

static bool open_terminal(const struct winsize *size, int ours[STDIO_COUNT],
                          int theirs[STDIO_COUNT])
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int master = ours[STDOUT_FILENO] = posix_openpt(flags | O_NONBLOCK);
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, size) < 0 ||
        (ours[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    for (int fd = 0; fd < STDIO_COUNT; fd++)
        if ((theirs[fd] = open_peer(master, flags)) < 0)
            return false;
    return true;
}

/* Before the fork, so that the server can tell this from a command that ran and failed. */
static bool check_folder(struct slice cwd, struct error *err)
{
    OWNED_STRING path = xstrndup(cwd.data, cwd.length);
    OWNED_FD folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 || fail_errno(err, "cannot enter %.400s", path);
}

static bool spawn(struct command *command, const struct launch *launch, struct error *err)
{
    struct capture *capture = &command->run.capture;
    int ours[STDIO_COUNT] = { -1, -1, -1 };
    int theirs[STDIO_COUNT] = { -1, -1, -1 };
    bool opened = command->has_terminal ? open_terminal(&launch->terminal, ours, theirs)
                                        : open_pipes(launch->manner & MANNER_LISTENS, ours, theirs);
    pid_t pid = opened ? fork() : -1;
    if (pid == 0)
        launch_become(launch, theirs);
    if (!opened && errno == ENOSPC)
        error_set(err, ERROR_QUOTA, "cannot start the command: all terminals are in use; end one");
    else if (pid < 0)
        error_set_errno(err, "cannot start the command");
    if (pid > 0) {
        command->run.leader = pid;
        link_send_number(capture->link, capture->stream, MESSAGE_SPAWNED, (uint64_t)pid);
        pipes_open(&command->pipes, fd_take(&ours[STDOUT_FILENO]), fd_take(&ours[STDERR_FILENO]),
                   capture);
        command->input.fd = fd_take(&ours[STDIN_FILENO]);
        if (command->input.fd >= 0)
            input_add(&command->input, launch->input);
        run_begun(&command->run);
    }
    fd_drop_all(ours, STDIO_COUNT);
    fd_drop_all(theirs, STDIO_COUNT);
    return pid > 0;
}

static struct winsize read_size(struct wire *fields)
{
    struct winsize size = { .ws_col = (unsigned short)wire_number(fields) };
    size.ws_row = (unsigned short)wire_number(fields);
    return size;
}

bool command_start(struct link *link, uint32_t stream, struct wire *fields)
{
    int64_t timeout_ms = (int64_t)wire_number(fields);
    int64_t grace_ms = (int64_t)wire_number(fields);
    size_t keep_bytes = wire_number(fields);
    struct launch launch = { .tag = process_tag(stream, 0) };
    launch.manner = wire_number(fields);
    launch.terminal = read_size(fields);
    launch.cpus = wire_number(fields);
    launch.file_size_bytes = wire_number(fields);
    launch.session_env = wire_bytes(fields);
    launch.env = wire_bytes(fields);
    launch.cwd = wire_bytes(fields);
    launch.input = wire_bytes(fields);
    launch.arguments = wire_bytes(fields);
    if (!wire_finished(fields))
        return false;

    struct command *command = xcalloc(1, sizeof *command);
    command->has_terminal = launch.terminal.ws_col > 0;
    command->may_linger = (launch.manner & MANNER_WHOLE) && !command->has_terminal;
    command->input = (struct input){ link, stream, .fd = -1 };
    command->run = (struct run){
        .capture = { .link = link, .stream = stream, .keep_bytes = keep_bytes,
 .flow = launch.manner & MANNER_WHOLE ? FLOW_WHOLE : FLOW_CLIPPED, .eager = command->has_terminal, },
        .leads_group = true,
        .others = { launch.tag, kernel_has_pid },
        .grace_ms = grace_ms,
    };
    list_append(&commands, &command->node);
    run_start(&command->run, timeout_ms);
    struct error err;
    if (!check_folder(launch.cwd, &err) || !spawn(command, &launch, &err)) {
        OWNED_STRING why = xasprintf("warmcell: %s\n", err.message);
        capture_add(&command->run.capture, TEXT_STDERR, slice_of(why));
        finish(command, W_EXITCODE(EXIT_CANNOT_RUN, 0));
    }
    return true;
}

struct command *command_find(uint32_t stream)
{
    list_for_each (command, &commands, struct command, node)
        if (command->run.capture.stream == stream)
            return command;
    return NULL;
}

static void take_input(struct command *command, struct wire *fields)
{
    bool ends = wire_number(fields) != 0;
    input_add(&command->input, wire_bytes(fields));
    if (ends && command->has_terminal)
        input_add(&command->input, slice_of("\004")); /* Ctrl-D */
    else if (ends)
        input_end(&command->input);
}

static void stop(struct command *command)
{
    run_stop(&command->run);
    if (command->lingering)
        conclude(command);
}

static void send_signal(struct command *command, int number)
{
    command->may_linger = false;
    if (command->lingering) {
        processes_signal(&command->run.others, number);
        conclude(command);
    } else if (kill(-command->run.leader, number) < 0) {
        kill(command->run.leader, number); /* It may not have made its group yet. */
    }
}

static void resize(const struct command *command, struct winsize size)
{
    (void)ioctl(command->input.fd, TIOCSWINSZ, &size);
}

bool command_obey(struct command *command, unsigned type, struct wire *fields)
{
    if (type == MESSAGE_STOP)
        stop(command);
    else if (type == MESSAGE_FLOW)
        capture_set_flow(&command->run.capture, (enum flow)wire_number(fields));
    else if (type == MESSAGE_INPUT)
        take_input(command, fields);
    else if (type == MESSAGE_SIGNAL)
        send_signal(command, (int)wire_number(fields));
    else if (type == MESSAGE_RESIZE)
        resize(command, read_size(fields));
    else
        return false;
    return true;
}

void command_reaped(pid_t pid, int wait_status)
{
    list_for_each (command, &commands, struct command, node) {
        if (command->run.leader != pid)
            continue;
        command->wait_status = wait_status;
        if (command->may_linger && !run_is_stopping(&command->run) &&
            pipes_have_writers(&command->pipes))
            linger(command);
        else
            conclude(command);
        return;
    }
}
