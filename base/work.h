/* Worker threads, for whatever could block the loop. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"
#include "base/list.h"

/* Each lane has its own threads, so slow work in one never delays another. */
enum lane {
    LANE_FILES,         /* What clients do to workspaces. */
    LANE_WATCH,         /* Following the changes in watched folders. */
    LANE_SETUP,         /* Folders and cgroups for new sandboxes. */
    LANE_JSON,          /* Large bodies and replies. One thread, which bounds the memory for it. */
    LANE_STORE,         /* One thread: writes happen in the order submitted. */
    LANE_HISTORY,       /* One thread: a read sees every write submitted before it. */
    LANE_AUDIT,         /* The audit trail, which gives it one job at a time. */
    LANE_MEASURE,       /* Counting disk use. */
    LANE_MEASURE_LARGE, /* The same, for workspaces that are known to take long. */
    LANE_SAVE,          /* Pauses and forks, which copy and wait for the disk. */
    LANE_RESOLVE,       /* Looking up names for sandboxes. */
    LANE_CLEANUP,       /* Nobody waits for these. */
    LANE_COUNT,
};

enum { RESOLVE_THREADS = 16 };

/* Parsing or writing this much JSON takes about a millisecond. More belongs on LANE_JSON. */
#define ON_LOOP_BYTES (64 * KIB)

struct job;
typedef void job_handler(struct job *job);

/* Lives inside its owner, who must not free it, or touch what `run` uses, until `done`. */
struct job {
    struct list node;
    job_handler *run, *done;
    bool awaited;
};

/* Call after the last fork and after dropping privileges: threads keep what they start with. */
void work_init(void);

/* Whether there are workers, and this thread is the loop that gives them their jobs. */
bool work_on_loop(void);

/* `run` is called on a worker, and then `done` on the loop. */
void work_submit(enum lane lane, struct job *job, job_handler *run, job_handler *done);

/* Whether every job is done, but for lookups, which a stranger can make slow and nobody needs. */
bool work_idle(void);
