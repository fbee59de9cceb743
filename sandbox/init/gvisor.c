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
