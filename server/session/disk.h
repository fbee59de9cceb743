/*
 * The disk quota. Linux offers no hard one without root, so it is watched.
 *
 * Counting a large workspace is slow, and asking how much of the file system is free is not. So a
 * session is counted as soon as the fall in free space could have taken it over its limit. Someone
 * else's deleting can hide a fall, so one that runs is also counted as often as is cheap.
 * A session can overshoot by what it writes while it is being noticed, counted and stopped.
 */
#pragma once

#include "base/waiter.h"
#include "base/work.h"
#include "server/workspace/tree.h"

struct session;

struct disk {
    struct tree_size used;      /* At the last count, with the uploads since. */
    struct tree_size fall_mark; /* How far free space had fallen in all when that count began. */
    int64_t counted_us, cost_us, cpu_mark_us;
    unsigned shortage;      /* Which of the host's shortages that count began in, or 0. */
    bool counted;           /* Ever, by this server. */
    bool exact;             /* And no cell or request has touched its files since. */
    int64_t deleted_bytes;  /* Of `used`, in deleted files that are still open. */
    int64_t reserved_bytes; /* By uploads under way. */

    struct tree_size tolerated; /* Over the limit it may stay this large, to be able to clean up. */
    int64_t lenient_until_us;
    bool warned, stopped_between_cells;
    const char *problem; /* Static. Why it was last stopped. */

    struct count *count; /* Under way, or NULL. */
    struct list waiters; /* For the next one. */
    bool wanted, settling, clear_tmp;
    struct list node; /* Among those that are watched. */
};

void disk_start(void);
void disk_init(struct disk *disk);

/* Whenever it gets a sandbox or that is given something to run, and when it loses it. */
void disk_watch(struct session *session);
void disk_unwatch(struct session *session);

/* When init has answered a LET_GO. */
void disk_look_again(struct session *session);

/* Whether the host's free disk is above its floor. */
bool disk_check_host(struct error *err);

/* Refuses a session that has gone on writing far past its limit, until it has fewer files. */
bool disk_check_session(const struct session *session, struct error *err);

/* By the last count. */
bool disk_is_over_limit(const struct session *session);

/* Counts afresh. `waiter` may be NULL. */
void disk_count(struct session *session, struct waiter *waiter);

/* The same, but a recent count will do if counting is slow. `done` may be called at once. */
void disk_refresh(struct session *session, struct waiter *waiter);

/* After an execution that took so long: whether its verdict should wait for a count. */
bool disk_should_count(struct session *session, int64_t duration_us);

/* The same for a cell. True if it is being counted: kernel_disk_settled follows. */
bool disk_settle(struct session *session, int64_t duration_us);

/* For uploads. Whether a count is needed to know if `bytes` more would fit. */
bool disk_unsure(const struct session *session, int64_t bytes);
bool disk_check_room(const struct session *session, int64_t bytes, struct error *err);
bool disk_reserve(struct session *session, int64_t bytes, struct error *err);
void disk_unreserve(struct session *session, int64_t bytes, bool now_used);
