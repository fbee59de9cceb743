/* One execution inside the sandbox: its output, its artifacts, its deadline and its processes. */
#pragma once

#include "sandbox/init/artifacts.h"
#include "sandbox/init/capture.h"
#include "sandbox/init/processes.h"

struct run {
    struct capture capture; /* Has the link and the stream too. */
    struct artifacts artifacts;
    pid_t leader;            /* The kernel. */
    struct selection others; /* What the cell started. */
    struct timer deadline;
    int64_t grace_ms;
    bool begun;
    unsigned flags; /* enum end_flags */
};

/* Fill in `capture`, `leader`, `others` and `grace_ms` first. Starts the clock. */
void run_start(struct run *run, int64_t timeout_ms);

/* The leader is ready for SIGINT. */
void run_begun(struct run *run);

void run_stop(struct run *run);

/* Sends the last messages; then the run may be freed. `wait_status` is NULL if the leader lives. */
void run_finish(struct run *run, const int *wait_status);
