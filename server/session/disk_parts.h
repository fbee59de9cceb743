/*
 * Between the parts of disk.h. disk_watch.c follows the free space and says when to count a
 * session, disk_count.c counts it, and disk.c judges the result.
 */
#pragma once

#include "server/session/session.h"

enum {
    DISK_LEAST_COST_US = 500,
    DISK_COST_SHARE = 20, /* A count that is only a precaution takes a twentieth of the time. */
};

/* What a session over its limit may still add: enough for a cell that only tidies up. */
static const struct tree_size DISK_SLACK = { 1 * MIB, 16 };

/* The file system that holds the sessions, as of the last disk_look_at_host. */
extern struct host_disk {
    dev_t device;
    struct tree_size free, fallen;
    unsigned shortages; /* How often free space has gone below the floor. */
    unsigned shortage;  /* The same while it is below, and else 0. */
} host_disk;

struct count {
    struct job job;
    struct session *session;
    const struct backend *backend;
    char *token; /* Of its sandbox, or NULL. */
    bool clear_tmp, settles;
    struct save_list saves; /* As they were accepted. */
    unsigned save_changes;
    int64_t saving_bytes; /* What a save that is being written may take, free of charge. */
    unsigned shortage;
    int64_t started_us, cost_us;
    struct tree_size fall_mark, size;
    int64_t deleted_bytes; /* Of `size`. */
    struct timer second_look;
    bool is_second_look;
    bool evasive; /* It holds files whose size cannot be seen. */
    struct list waiters;
};

void disk_look_at_host(void);

/* Counting stops here, and a tree too deep to count is taken to be past it. */
int64_t disk_most_entries(void);

/* Whether it may have gone over its limit since its last count. */
bool disk_suspects(const struct session *session);

void disk_judge(struct session *session, const struct count *count);
