/*
 * Limits on memory, CPU and processes, with cgroup v2 or v1.
 *
 *     the cgroup that the server was started in
 *       warmcell-INSTANCE
 *         server        v2 only, where a cgroup with children may hold no process
 *         sandboxes     limited as a whole, which keeps a reserve for the host
 *           NAME...
 *
 * cgroup_tree.c makes and removes the upper levels; cgroup.c does one sandbox's.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "sandbox/backend.h"
#include "sandbox/control.h"

/* v1 has a hierarchy for each, or for a few together. v2 has one for all. */
enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPU_USAGE,
    CONTROLLER_COUNT
};

/* Does not change after cgroup_tree_create, so any thread may use it. */
struct cgroup_tree {
    bool v2;
    char name[64];
    struct hierarchy {
        char *own_path;
        int own_fd, sandboxes_fd;
        bool repeat; /* The same hierarchy as an earlier controller's. */
    } of[CONTROLLER_COUNT];
    char enabled_by_us[32]; /* v2: what undoes our change to the starting cgroup. */
    int64_t memory_budget_bytes;
};

/* Finds the starting cgroup, and changes nothing. */
bool cgroup_tree_find(struct cgroup_tree *tree, const char *instance, struct error *err);

/* Replaces what a killed server left, and hands the new tree to the user that will run it. */
bool cgroup_tree_create(struct cgroup_tree *tree, uid_t uid, gid_t gid, int64_t reserve_bytes,
                        struct error *err);

/* Waits a while for dying processes. Needs the privileges that cgroup_tree_create had. */
void cgroup_tree_remove(const struct cgroup_tree *tree);

/* A new one has no limits until it is given its first. */
bool cgroup_create(const struct cgroup_tree *tree, const char *name, struct error *err);
bool cgroup_set_limits(const struct cgroup_tree *tree, const char *name,
                       const struct sandbox_limits *limits, struct error *err);

/* Gives the caller the files where a process writes "0" to join. Unused slots are -1. */
bool cgroup_open_joins(const struct cgroup_tree *tree, const char *name,
                       int join_fds[CGROUP_MAX_FDS], struct error *err);

/* Blocks while the last processes leave. */
void cgroup_remove(const struct cgroup_tree *tree, const char *name);

/* CPU and processes. Changes what differs from `old`, or both if that is NULL. */
bool cgroup_set_shares(const struct cgroup_tree *tree, const char *name,
                       const struct sandbox_limits *old, const struct sandbox_limits *limits,
                       struct error *err);

/* Blocks while Linux makes room. */
bool cgroup_set_memory(const struct cgroup_tree *tree, const char *name, int64_t memory_mb,
                       struct error *err);

/* Whether it would not have to. */
bool cgroup_fits(const struct cgroup_tree *tree, const char *name, int64_t memory_mb);

/* Refuses a limit below what cannot be reclaimed. Sets it only if that would not block. */
bool cgroup_try_memory(const struct cgroup_tree *tree, const char *name, int64_t memory_mb,
                       struct error *err);

struct sandbox_usage cgroup_usage(const struct cgroup_tree *tree, const char *name);
int64_t cgroup_cpu_us(const struct cgroup_tree *tree, const char *name);

/* The ids of its threads, one on each line, for the caller to close. NULL if it has gone. */
FILE *cgroup_open_threads(const struct cgroup_tree *tree, const char *name);

/* Whether the sandboxes together, or the host, have less than `bytes` of memory left. */
bool cgroup_memory_short(const struct cgroup_tree *tree, int64_t bytes);

/* For this folder. The number after `key` at the start of a line, or else the first; or -1. */
int64_t cgroup_find_number(const char *text, const char *key);
int64_t cgroup_read_number(int dir_fd, const char *path, const char *key);
bool cgroup_remove_folder(int dir_fd, const char *path);
