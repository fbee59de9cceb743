#include "sandbox/init/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/confine.h"
#include "sandbox/environment.h"
#include "sandbox/init/kernel.h"
#include "sandbox/init/pipes.h"
#include "sandbox/init/run.h"

/* As shells have it. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct command {
    struct list node;
    struct run run;
    struct pipes pipes;
};

/* Borrowed from the message. */
struct launch {
    uint64_t tag, cpus, file_size_bytes;
    struct slice session_env, env, cwd, input, arguments;
};

static struct list commands = { &commands, &commands };

/* In the child, which never frees. */

static char *text_of(struct slice bytes)
{
    return xstrndup(bytes.data, bytes.length);
}

static void add_variables(struct slice env)
{
    for (struct wire pairs = { .rest = env }; wire_has_more(&pairs);) {
        const char *name = text_of(wire_bytes(&pairs));
        setenv(name, text_of(wire_bytes(&pairs)), true);
    }
}

static void build_environment(const struct launch *launch)
{
    static const char *const pool_sizes[] = {
        "OMP_NUM_THREADS",    "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",    "NUMEXPR_NUM_THREADS",
        "POLARS_MAX_THREADS", "RAYON_NUM_THREADS",    "LOKY_MAX_CPU_COUNT",
    };
    for (const char *const *variable = sandbox_environment; *variable != NULL; variable++)
        putenv(xstrdup(*variable));
    for (size_t i = 0; i < LENGTH(pool_sizes); i++)
        putenv(xasprintf("%s=%u", pool_sizes[i], (unsigned)launch->cpus));
    add_variables(launch->session_env);
    add_variables(launch->env);
}

static _Noreturn void give_up(int status, const char *what, const char *why)
{
    dprintf(STDERR_FILENO, "warmcell: %s: %s\n", what, why);
    _exit(status);
}

static _Noreturn void become_command(const struct launch *launch, int stdout_fd, int stderr_fd)
{
    struct error err;
    int stdio[] = { memfd_create("stdin", 0), stdout_fd, stderr_fd };
    if (stdio[0] < 0 || !fd_write_all(stdio[0], launch->input.data, launch->input.length) ||
        lseek(stdio[0], 0, SEEK_SET) < 0 || !fd_arrange(stdio, LENGTH(stdio), 0))
        _exit(EXIT_CANNOT_RUN);
    if (!confine_command(&err))
        give_up(EXIT_CANNOT_RUN, "the command", err.message);
    confine_soft_limit(RLIMIT_RSS, launch->tag);
    confine_soft_limit(RLIMIT_FSIZE, launch->file_size_bytes);
    build_environment(launch);

    char **argv = xcalloc(launch->arguments.length / sizeof(uint64_t) + 1, sizeof *argv);
    char **next = argv;
    for (struct wire arguments = { .rest = launch->arguments }; wire_has_more(&arguments);)
        *next++ = text_of(wire_bytes(&arguments));
    const char *cwd = text_of(launch->cwd);
    if (next == argv || chdir(cwd) < 0)
        give_up(EXIT_CANNOT_RUN, xasprintf("cannot enter %s", cwd), strerror(errno));

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv[0], argv);
    give_up(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, argv[0],
            errno == ENOENT ? "command not found" : strerror(errno));
}

/* In init. */

static void finish(struct command *command, int wait_status)
{
    run_finish(&command->run, wait_status);
    list_remove(&command->node);
    free(command);
}

static bool spawn(struct command *command, const struct launch *launch)
{
    int fds[] = { -1, -1, -1, -1 };
    int *out = &fds[0];
    int *err = &fds[2];
    pid_t pid = pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0)
        become_command(launch, out[1], err[1]);
    if (pid > 0) {
        command->run.leader = pid;
        pipes_open(&command->pipes, fd_take(&out[0]), fd_take(&err[0]), &command->run.capture);
        run_begun(&command->run);
    }
    fd_drop_all(fds, LENGTH(fds));
    return pid > 0;
}

bool command_start(struct link *link, uint32_t stream, struct wire *fields)
{
    int64_t timeout_ms = (int64_t)wire_number(fields);
    int64_t grace_ms = (int64_t)wire_number(fields);
    size_t keep_bytes = wire_number(fields);
    struct launch launch = { .tag = process_tag(stream, 0) };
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
    command->run = (struct run){
        .capture = { .link = link, .stream = stream, .keep_bytes = keep_bytes },
        .leads_group = true,
        .others = { launch.tag, kernel_has_pid },
        .grace_ms = grace_ms,
    };
    list_append(&commands, &command->node);
    run_start(&command->run, timeout_ms);
    if (!spawn(command, &launch)) {
        OWNED_STRING why = xasprintf("warmcell: cannot start the command: %m\n");
        capture_add(&command->run.capture, TEXT_STDERR, slice_of(why));
        finish(command, W_EXITCODE(EXIT_CANNOT_RUN, 0));
    }
    return true;
}

bool command_stop(uint32_t stream)
{
    list_for_each (command, &commands, struct command, node) {
        if (command->run.capture.stream == stream) {
            run_stop(&command->run);
            return true;
        }
    }
    return false;
}

void command_reaped(pid_t pid, int wait_status)
{
    list_for_each (command, &commands, struct command, node) {
        if (command->run.leader == pid) {
            pipes_drain(&command->pipes);
            pipes_close(&command->pipes);
            finish(command, wait_status);
            return;
        }
    }
}
