#include "sandbox/init/gvisor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/init/init.h"
#include "sandbox/init/survey.h"
#include "sandbox/layers/confine.h"
#include "sandbox/layers/syscalls.h"

/* The keeper logs this, and then ends the sandbox. */
static _Noreturn void give_up(const struct error *err)
{
    dprintf(STDERR_FILENO, "init: %s", err->message);
    for (;;)
        pause();
}

void gvisor_init_main(void)
{
    struct error err;
    struct sock_fprog filter;
    prctl(PR_SET_NAME, "warmcell-init");
    umask(022);
    if (!syscalls_compile_for_gvisor(&filter, &err) || !confine_gvisor_init(&filter, &err))
        give_up(&err);

    /* Older gVisors do not make PID 1 deaf, even to its own SIGPIPE. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    survey_distrust_silence();

    int null = open("/dev/null", O_RDWR);
    int kept[] = { null, null, null, STDIN_FILENO };
    if (!fd_set_nonblocking(STDIN_FILENO) || !fd_arrange(kept, LENGTH(kept), 0))
        _exit(1);
    init_main(3, -1);
}

/* There is no call for it. But the cache is small, so other files can crowd them out. */
void gvisor_let_go(void)
{
    enum { MORE_THAN_CACHED = 192 }; /* See --dcache in keeper.c. */
    struct stat unused;
    struct dirent *entry;
    OWNED_DIR others = dir_open(AT_FDCWD, "/usr/bin");
    for (int i = 0; i < MORE_THAN_CACHED && others != NULL && (entry = dir_next(others)); i++)
        (void)fstatat(dirfd(others), entry->d_name, &unused, AT_SYMLINK_NOFOLLOW);
}
