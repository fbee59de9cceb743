/*
 * A session's Python kernel as the server sees it: a queue of cells, and the state of the process
 * that runs them. A kernel, and a sandbox for it, are started whenever one is needed and missing.
 */
#pragma once

#include "base/loop.h"
#include "base/waiter.h"
#include "sandbox/backend.h"
#include "server/session/execution.h"

struct session;

enum kernel_state { KERNEL_ABSENT, KERNEL_STARTING, KERNEL_IDLE, KERNEL_BUSY, KERNEL_STATE_COUNT };

struct kernel {
    struct session *session;
    enum kernel_state state;
    uint32_t stream;
    uint64_t count; /* Of the cells that this process has been given. */
    unsigned failed_starts;
    struct timer deadline; /* For starting, or the last one for the running cell. */

    struct list queue;
    size_t queue_length;
    struct execution *running; /* While BUSY. */
    struct timer baseline;
    struct sandbox_refusals refusals_before;

    struct list waiters; /* For it to be ready. */
    bool restart_pending;
    bool variables_lost; /* And no reply has said so yet. */
    const char *notice;  /* Static. For the next cell's stderr. */
};

void kernel_init(struct kernel *kernel, struct session *session);

/* `done` may be called at once. */
void kernel_wait_ready(struct kernel *kernel, struct waiter *waiter);

/* Takes the execution. Its `done` is called later, never from within this. */
void kernel_enqueue(struct kernel *kernel, struct execution *execution);

/* Stops that one, running or queued. For a queued one, `done` is called at once. */
void kernel_stop(struct kernel *kernel, struct execution *execution, enum stop_reason reason);

void kernel_cancel_queue(struct kernel *kernel, enum stop_reason reason);

/* Stops the running cell, or the one that is only waiting for the kernel to start. */
void kernel_interrupt(struct kernel *kernel);

/* Cancels every cell, ends every process in the sandbox, and starts afresh. */
void kernel_restart(struct kernel *kernel, struct waiter *waiter);

/* Kills the sandbox now. Every cell ends for `reason`, and every waiter hears `err`. */
void kernel_close(struct kernel *kernel, enum stop_reason reason, const struct error *err);

/* Sends the session's limits, and `env` unless that is NULL, if there is a process to send to. */
void kernel_configure(struct kernel *kernel, json_t *env);

/* From guest.c. kernel_admit and kernel_take are as in link_events. */
void kernel_guest_started(struct kernel *kernel);
void kernel_guest_lost(struct kernel *kernel, const char *fate);
void kernel_reaped(struct kernel *kernel, uint32_t stream, int wait_status);
int64_t kernel_admit(const struct kernel *kernel, uint32_t stream, unsigned type);
bool kernel_take(struct kernel *kernel, enum message_type type, struct wire *fields);

/* From disk.c, after a disk_settle that returned true. */
void kernel_disk_settled(struct kernel *kernel);
