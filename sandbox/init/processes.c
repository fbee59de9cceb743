#include "sandbox/init/processes.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum { MAX_FREEZE_ROUNDS = 32, KILL_PATIENCE_US = 3000000 };

static bool selected(const struct selection *selection, pid_t pid)
{
    struct rlimit tag;
    return !selection->spared(pid) && prlimit(pid, RLIMIT_RSS, NULL, &tag) == 0 &&
           tag.rlim_cur != TAG_TWIN &&
           (selection->tag == TAG_ANY || selection->tag == tag.rlim_cur);
}

static bool alive(pid_t pid)
{
    char path[32];
    char status[128];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (!file_read(AT_FDCWD, path, status, sizeof status))
        return false;

    /* "pid (name) state", where the name may hold anything. */
    const char *name_end = strrchr(status, ')');
    return name_end != NULL && strncmp(name_end, ") Z", 3) != 0;
}

pid_t processes_next(DIR *proc)
{
    for (struct dirent *entry; proc != NULL && (entry = dir_next(proc)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            return pid;
    }
    return 0;
}

unsigned processes_signal(const struct selection *selection, int signal_number)
{
    unsigned found = 0;
    OWNED_DIR proc = dir_open(AT_FDCWD, "/proc");
    for (pid_t pid; (pid = processes_next(proc)) != 0;)
        if (selected(selection, pid) && kill(pid, signal_number) == 0)
            found += alive(pid);
    return found;
}

void processes_kill(const struct selection *selection)
{
    /* Freeze them all first, or a fork bomb refills each slot as fast as it is emptied. */
    unsigned frozen = 0;
    for (int round = 0; round < MAX_FREEZE_ROUNDS; round++) {
        unsigned before = frozen;
        frozen = processes_signal(selection, SIGSTOP);
        if (frozen == before)
            break;
    }

    int64_t deadline_us = clock_now_us() + KILL_PATIENCE_US;
    while (processes_signal(selection, SIGKILL) > 0 && clock_now_us() < deadline_us)
        clock_sleep_ms(1);
}

void process_set_expendable(pid_t pid, bool expendable)
{
    OWNED_STRING path = xasprintf("/proc/%d/oom_score_adj", pid);
    (void)file_write(AT_FDCWD, path, "%d", expendable ? 1000 : 0);
}

bool process_is_expendable(pid_t pid)
{
    char score[16];
    OWNED_STRING path = xasprintf("/proc/%d/oom_score_adj", pid);
    return file_read(AT_FDCWD, path, score, sizeof score) && score[0] != '0';
}

static int64_t status_bytes(const char *status, const char *field)
{
    const char *line = strstr(status, field);
    return line != NULL ? strtoll(line + strlen(field), NULL, 10) * (int64_t)KIB : 0;
}

/* For gVisor, whose status has only the sum. */
static int64_t add_up_mappings(pid_t pid)
{
    OWNED_STRING path = xasprintf("/proc/%d/smaps", pid);
    FILE *mappings = fopen(path, "re");
    if (mappings == NULL)
        return 0;
    int64_t bytes = 0;
    for (char line[256]; fgets(line, sizeof line, mappings) != NULL;)
        bytes += status_bytes(line, "Anonymous:");
    fclose(mappings);
    return bytes;
}

static int64_t count_held_bytes(pid_t pid)
{
    OWNED_STRING path = xasprintf("/proc/%d/status", pid);
    char status[4096] = "";
    (void)file_read(AT_FDCWD, path, status, sizeof status);
    if (strstr(status, "\nRssAnon:") == NULL)
        return add_up_mappings(pid);
    return status_bytes(status, "\nRssAnon:") + status_bytes(status, "\nRssShmem:");
}

int64_t machine_held_bytes(void)
{
    char text[2048] = "";
    (void)file_read(AT_FDCWD, "/proc/meminfo", text, sizeof text);
    return status_bytes(text, "AnonPages:");
}

/* The file stays open, since each cell's end asks about the same kernel. */
static void read_statm(pid_t pid, char *text, size_t most)
{
    static int fd = -1;
    static pid_t open_pid;
    if (pid == open_pid && pread(fd, text, most, 0) > 0)
        return;
    OWNED_STRING path = xasprintf("/proc/%d/statm", pid);
    fd_drop(&fd);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    open_pid = pread(fd, text, most, 0) > 0 ? pid : 0;
}

int64_t process_held_bytes(pid_t pid)
{
    static struct {
        pid_t pid;
        int64_t resident, shared, bytes;
    } last;

    /* "size resident shared", in pages. It is far quicker, and mostly says that little changed. */
    char pages[128] = "";
    read_statm(pid, pages, sizeof pages - 1);
    char *next = pages + strcspn(pages, " ");
    int64_t resident = strtoll(next, &next, 10) * getpagesize();
    int64_t shared = strtoll(next, NULL, 10) * getpagesize();
    if (pid != last.pid ||
        llabs(resident - last.resident) + llabs(shared - last.shared) >= (int64_t)MIB) {
        last.pid = pid;
        last.resident = resident;
        last.shared = shared;
        last.bytes = count_held_bytes(pid);
    }
    return last.bytes;
}
