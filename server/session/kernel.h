/*
 * One of a session's kernels as the server sees it: a queue of cells, and the state of the process
 * that runs them. A kernel, and a sandbox for it, are started whenever one is needed and missing.
 */
#pragma once

#include "base/loop.h"
#include "base/waiter.h"
#include "server/session/recovery.h"
#include "server/session/saves.h"
#include "server/session/verdict.h"

struct session;

enum kernel_state {
    KERNEL_ABSENT,
    KERNEL_STARTING, /* A new one, or a twin that is being woken. */
    KERNEL_IDLE,
    KERNEL_BUSY,
    KERNEL_ENDING, /* To be replaced by a new one, once its memory is free. */
};

/* A place among the cells, for what needs none to run meanwhile: a halt or a restart. */
struct turn {
    struct waiter waiter;
    uint64_t ticket;
};

struct kernel {
    struct session *session;
    struct list node;
    char id[KERNEL_ID_DIGITS + 1]; /* Empty once it has been removed. */
    bool vacant;                   /* And nothing is left of it. */
    enum language language;
    char *cwd; /* Where it starts, or NULL. */
    struct recovery recovery;
    struct saves saves;

    enum kernel_state state;
    bool cold;      /* Init was asked to start its process. */
    bool reaped;    /* The back end has seen its process end. */
    bool twinned;   /* Room has been made for its twin. */
    bool owed_twin; /* Whether it should have one has yet to be said, since its last execution. */
    struct timer twin_order;
    uint32_t stream;
    uint32_t twin_of; /* The stream of a dead kernel whose twin waits, or is being woken. Or 0. */
    uint64_t count;   /* Of cells, since the variables were last reset. */
    int64_t bytes;    /* What it holds, by init's account. */
    unsigned failed_starts;
    unsigned starts;       /* Since a client's request last made headway. */
    struct timer deadline; /* For starting, or the last one for the running cell. */

    struct list queue, turns;
    struct timer soon; /* To advance, and to skip a cell, where that must not happen at once. */
    size_t queue_length;
    uint64_t last_ticket;
    bool held;                 /* Somebody has their turn. */
    struct execution *running; /* While BUSY. */
    struct sandbox_refusals refusals_before;

    /* A cell whose kernel died. Its reply waits until it can say what came back. */
    struct execution *victim;
    struct circumstances victim_known; /* With a `sandbox_fate` of its own. */

    struct list waiters; /* For it to be ready. */
    bool closed;
    const char *notice; /* Static. For the next cell's stderr. */
};

/* Adds it to the session's. */
void kernel_init(struct kernel *kernel, struct session *session);
void kernel_drop(struct kernel *kernel);

/* Whether a client's cell has yet to end. */
static inline bool kernel_is_busy(const struct kernel *kernel)
{
    return (kernel->running != NULL && !kernel->running->request.unasked) ||
           kernel->victim != NULL || kernel->queue_length > 0;
}

/* `done` may be called at once. */
void kernel_wait_ready(struct kernel *kernel, struct waiter *waiter);

/* Takes the execution. Its `done` is called later, never from within this. */
void kernel_enqueue(struct kernel *kernel, struct execution *execution);

/* Stops that one, running or queued. For a queued one, `done` is called at once. */
void kernel_stop(struct kernel *kernel, struct execution *execution, enum stop_reason reason);

void kernel_cancel_queue(struct kernel *kernel, enum stop_reason reason);

/* Stops the running cell, or the one that is only waiting for the kernel to start. */
void kernel_interrupt(struct kernel *kernel);

/* The queue and the running cell, but no chore. */
void kernel_stop_cells(struct kernel *kernel, enum stop_reason reason);

/* For a cell whose kernel died: gives its reply now, without waiting to see what comes back. */
void kernel_release_victim(struct kernel *kernel);

/* After the cells that came before. Unless it hears an error, its owner must end the turn. */
void kernel_take_turn(struct kernel *kernel, struct turn *turn);
void kernel_end_turn(struct kernel *kernel);

/* Sends the session's limits, and `env` unless that is NULL, if there is a process to send to. */
void kernel_configure(struct kernel *kernel, json_t *env);

/* For recovery.c and saves.c. The first does whatever is due, and is harmless at any time. */
void kernel_advance(struct kernel *kernel);

/* These two need it to be idle. The first takes `request`. */
void kernel_do_chore(struct kernel *kernel, json_t *request, void (*done)(struct execution *chore));
void kernel_replace(struct kernel *kernel);

/* During a turn: ends its process, or the twin that waits in its place. */
void kernel_discard_process(struct kernel *kernel);

/* From guest.c. kernel_admit and kernel_take are as in link_events. */
void kernel_guest_started(struct session *session);
void kernel_guest_lost(struct session *session, const char *fate);
struct kernel *kernel_on_stream(const struct session *session, uint32_t stream);
void kernel_reaped(struct kernel *kernel, int wait_status);
int64_t kernel_admit(const struct kernel *kernel, uint32_t stream, unsigned type);
bool kernel_take(struct kernel *kernel, enum message_type type, struct wire *fields);

/* From disk.c, after a disk_settle that returned true. */
void kernel_disk_settled(struct kernel *kernel);
