/* Nothing here is freed, since it ends in an exec. */
#include "sandbox/init/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/environment.h"
#include "sandbox/layers/confine.h"
#include "sandbox/wire.h"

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

/* Thread pools are sized as threadpools.py sizes a kernel's. */
static void build_environment(const struct launch *launch)
{
    static const char *const follow_cpus[] = { "OMP_NUM_THREADS", "POLARS_MAX_THREADS",
                                               "RAYON_NUM_THREADS", "LOKY_MAX_CPU_COUNT" };
    static const char *const follow_openmp[] = { "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                                 "NUMEXPR_NUM_THREADS" };
    for (const char *const *variable = sandbox_environment; *variable != NULL; variable++)
        putenv(xstrdup(*variable));
    unsetenv("OPENBLAS_NUM_THREADS"); /* That was for a template. */
    for (size_t i = 0; i < LENGTH(follow_cpus); i++)
        putenv(xasprintf("%s=%u", follow_cpus[i], (unsigned)launch->cpus));
    add_variables(launch->session_env);
    add_variables(launch->env);
    const char *openmp = getenv("OMP_NUM_THREADS");
    for (size_t i = 0; openmp != NULL && i < LENGTH(follow_openmp); i++)
        setenv(follow_openmp[i], openmp, false);
}

static _Noreturn void give_up(int status, const char *what, const char *why)
{
    dprintf(STDERR_FILENO, "warmcell: %s: %s\n", what, why);
    _exit(status);
}

static int file_of(struct slice bytes)
{
    int fd = memfd_create("stdin", 0);
    return fd >= 0 && fd_write_all(fd, bytes.data, bytes.length) && lseek(fd, 0, SEEK_SET) == 0
               ? fd
               : -1;
}

_Noreturn void launch_become(const struct launch *launch, int stdio[STDIO_COUNT])
{
    struct error err;
    if (stdio[STDIN_FILENO] < 0)
        stdio[STDIN_FILENO] = file_of(launch->input);
    if (stdio[STDIN_FILENO] < 0 || !fd_arrange(stdio, STDIO_COUNT, 0))
        _exit(EXIT_CANNOT_RUN);
    if (!confine_command(&err))
        give_up(EXIT_CANNOT_RUN, "the command", err.message);
    if (launch->terminal.ws_col > 0 && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        give_up(EXIT_CANNOT_RUN, "the terminal", strerror(errno));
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
