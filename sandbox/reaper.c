#include "sandbox/reaper.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/control.h"

int reaper_open(void)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        die("cannot create a signalfd: %m");
    return fd;
}

pid_t reaper_wait(int reaper_fd, int *wait_status)
{
    struct signalfd_siginfo signal_info;
    while (read(reaper_fd, &signal_info, sizeof signal_info) > 0)
        continue;

    pid_t pid = waitpid(-1, wait_status, WNOHANG);
    return pid > 0 ? pid : 0;
}

pid_t reaper_wait_and_report(int reaper_fd, int *wait_status)
{
    pid_t pid = reaper_wait(reaper_fd, wait_status);
    if (pid == 0)
        return 0;
    struct report report = { .kind = REPORT_REAPED, .pid = pid, .status = *wait_status };
    (void)packet_send(FD_REPORTS, &report, sizeof report, NULL, 0);
    return pid;
}
