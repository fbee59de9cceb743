#include "sandbox/init/warden.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/loop.h"
#include "sandbox/init/processes.h"
#include "sandbox/protocol.h"

/* The further below the limit, the longer it can look away. */
#define FASTEST_BYTES_PER_MS ((int64_t)(2 * MIB))
#define GROWTH_BYTES ((int64_t)(32 * MIB))
enum { SOONEST_MS = 5, LATEST_MS = 1000, RELEASE_US = 2000000 };

static struct {
    struct link *link;
    int64_t most_bytes, last_bytes;
    int64_t killed_us, killed_at_bytes;
    rlim_t most_processes;
    struct timer look;
} warden;

/* As Linux would choose: the largest, and a twin last. */
static pid_t choose_victim(void)
{
    pid_t victim = 0;
    int64_t highest = 0;
    OWNED_DIR proc = dir_open(AT_FDCWD, "/proc");
    for (pid_t pid; (pid = processes_next(proc)) != 0;) {
        int64_t score = process_held_bytes(pid);
        if (score > 0 && process_is_expendable(pid))
            score += warden.most_bytes;
        if (score > highest) {
            highest = score;
            victim = pid;
        }
    }
    return victim;
}

/* gVisor takes a while to give back what has been freed, by a cell or by the last kill. */
static bool must_kill(int64_t bytes)
{
    bool awaits_release = clock_now_us() < warden.killed_us + RELEASE_US &&
                          bytes < warden.killed_at_bytes + GROWTH_BYTES;
    return warden.last_bytes > warden.most_bytes && bytes >= warden.last_bytes && !awaits_release;
}

static void on_look(struct timer *timer)
{
    int64_t bytes = machine_held_bytes();
    pid_t victim = must_kill(bytes) ? choose_victim() : 0;
    if (victim > 0 && kill(victim, SIGKILL) == 0) {
        link_send(warden.link, STREAM_SANDBOX, MESSAGE_MEMORY_KILL, slice_of(""));
        warden.killed_us = clock_now_us();
        warden.killed_at_bytes = bytes;
    }
    warden.last_bytes = bytes;

    int64_t safe_ms = (warden.most_bytes - bytes) / FASTEST_BYTES_PER_MS;
    timer_start(timer, MAX(SOONEST_MS, MIN(safe_ms, LATEST_MS)), on_look);
}

/* Only the soft limit, since a hard one could never be raised again. */
static void limit_processes(pid_t pid)
{
    struct rlimit limit = { warden.most_processes, RLIM_INFINITY };
    (void)prlimit(pid, RLIMIT_NPROC, &limit, NULL);
}

bool warden_set_limits(struct link *link, struct wire *fields)
{
    warden.link = link;
    warden.most_bytes = (int64_t)wire_number(fields);
    timer_start(&warden.look, SOONEST_MS, on_look);

    rlim_t processes = wire_number(fields);
    if (processes != warden.most_processes) {
        warden.most_processes = processes;
        limit_processes(0);
        OWNED_DIR proc = dir_open(AT_FDCWD, "/proc");
        for (pid_t pid; (pid = processes_next(proc)) != 0;)
            limit_processes(pid);
    }
    return wire_finished(fields);
}

bool warden_is_on_duty(void)
{
    return warden.most_bytes > 0;
}
