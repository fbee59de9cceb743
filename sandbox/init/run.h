/* One execution inside the sandbox: its output, its artifacts, its deadline and its processes. */
#pragma once

#include "sandbox/init/artifacts.h"
#include "sandbox/init/capture.h"
#include "sandbox/init/processes.h"

struct run {
    struct capture capture; /* Has the link and the stream too. */
    struct artifacts artifacts;
    pid_t leader;     /* The kernel, or the command. */
    bool leads_group; /* A command's group is its own; a kernel's holds earlier cells' jobs. */
    struct selection others; /* What the cell started. */
    struct timer deadline;
    int64_t grace_ms;
    void (*stopping)(void); /* Optional. Called as that begins. */
    bool begun;
    unsigned flags;       /* enum end_flags */
    int64_t kernel_bytes; /* For its END. */
};

/* Fill in `capture`, `leader`, `others` and `grace_ms` first. Starts the clock. */
void run_start(struct run *run, int64_t timeout_ms);

/* The leader is ready for SIGINT. */
void run_begun(struct run *run);

void run_stop(struct run *run);
bool run_is_stopping(const struct run *run);

/* Sends the last messages; then the run may be freed. `wait_status` is 0 if the leader lives. */
void run_finish(struct run *run, int wait_status);
