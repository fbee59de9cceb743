/*
 * The disk quota. Linux offers no hard one without root, so it is watched.
 *
 * Counting a workspace is slow, and asking how much of the file system is free is not. No session
 * can have grown by more than free space has fallen, so one is counted only when that could have
 * taken it over its limit, and now and then in case a fall was hidden by someone else's deleting.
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
    struct tree_size tolerated; /* Over the limit it may stay this large, to be able to clean up. */
    int64_t reserved_bytes;     /* By uploads under way. */
    int64_t cpu_mark_us;
    int64_t looked_us, lenient_until_us;
    bool counted, warned, clear_tmp;
    const char *problem; /* Static. Why it was last stopped. */

    struct count *count; /* Under way, or NULL. */
    struct list waiters; /* For the next one. */
    bool wanted, settling;
};

void disk_start(void);
void disk_init(struct disk *disk);

/* Whether the host's free disk is above its floor. */
bool disk_check_host(struct error *err);

/* Refuses a session that has gone on writing far past its limit, until it has fewer files. */
bool disk_check_session(const struct session *session, struct error *err);

/* Counts afresh. `waiter` may be NULL. */
void disk_count(struct session *session, struct waiter *waiter);

/* After a cell. True if the session may be over its limit: kernel_disk_settled then follows. */
bool disk_settle(struct session *session);

/* After its limit was lowered: what it already has is not held against it. */
void disk_forgive(struct session *session);

/* For uploads. Whether a count is needed to know if `bytes` more would fit. */
bool disk_unsure(const struct session *session, int64_t bytes);
bool disk_reserve(struct session *session, int64_t bytes, struct error *err);
void disk_unreserve(struct session *session, int64_t bytes, bool now_used);
