/*
 * Finding what a cell started.
 *
 * A process group will not do: all cells of a kernel share one, and setsid leaves it. So a cell
 * tags itself by setting the soft RLIMIT_RSS, which Linux ignores, and which survives fork, exec
 * and setsid. This is for tidiness: code that sheds its tag still ends with the sandbox.
 */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Large, in case a program takes it for a real limit. */
static inline uint64_t process_tag(uint32_t kernel, uint32_t cell)
{
    return (uint64_t)(kernel | 1U << 30) << 32 | cell;
}

enum { TAG_ANY = 0 };

/* Never selected. A twin's maker that is killed leaves the kernel's memory locked. */
#define TAG_TWIN process_tag(0, 0)

/* The processes with this tag, but never init or one that is `spared`. */
struct selection {
    uint64_t tag;
    bool (*spared)(pid_t pid);
};

/* The next in an open /proc, which may be NULL. Never init, and 0 at the end. */
pid_t processes_next(DIR *proc);

/* Returns how many it found that have not ended yet. */
unsigned processes_signal(const struct selection *selection, int signal_number);

/* Kills until none is left, or for a few seconds at most. */
void processes_kill(const struct selection *selection);

/* Whether Linux should kill it first when memory runs out, as it should any that runs user code. */
void process_set_expendable(pid_t pid, bool expendable);
bool process_is_expendable(pid_t pid);

/* Its pages that no file on disk backs, shared or not. 0 if it has gone. */
int64_t process_held_bytes(pid_t pid);

/* The same for the whole machine, which under gVisor is the sandbox. */
int64_t machine_held_bytes(void);
