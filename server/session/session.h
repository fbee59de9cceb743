/*
 * The session core, which every protocol translates into. It knows nothing of HTTP. Main thread
 * only.
 *
 * A session is its settings and its files. Its sandbox and kernels come and go beneath it.
 * Wherever there is a `by`, it says who asked, for the audit trail.
 */
#pragma once

#include "server/session/commands.h"
#include "server/session/disk.h"
#include "server/session/events.h"
#include "server/session/guest.h"
#include "server/session/history.h"
#include "server/session/kernels.h"
#include "server/session/lease.h"
#include "server/session/leftovers.h"
#include "server/session/settings.h"
#include "server/session/tally.h"
#include "server/session/trail.h"

/* The first digits of an id name its node, so that a proxy can route without a database. */
enum { SESSION_ID_DIGITS = 32, SESSION_NODE_DIGITS = 4 };

enum session_phase {
    SESSION_POOLED,  /* Nobody's yet. */
    SESSION_OPENING, /* Waiting for its first kernel, and to be stored. */
    SESSION_OPEN,
    SESSION_ENDED,
};

/* Others may read these fields, and change them only through the functions. */
struct session {
    char id[SESSION_ID_DIGITS + 1]; /* First, so that an id is a key for the index. */
    enum session_phase phase;
    struct list node; /* In the pool, or in sessions_all(). */
    char *tenant;
    struct account *account; /* The tenant's. */
    struct settings settings;
    struct lease lease;
    struct tally_part part;
    bool recorded; /* It has been sent to the store. */
    bool one_shot; /* For one cell: neither listed nor stored. */
    int64_t created_ms, last_used_ms;
    int64_t admitted_us;                   /* Of its create, by this server. 0 for a fork. */
    int64_t stored_use_ms;                 /* The `last_used_ms` that the store has. */
    int64_t serial;                        /* Rises along sessions_all(). */
    char parent_id[SESSION_ID_DIGITS + 1]; /* Both empty unless it was forked. */
    char fork_id[SESSION_ID_DIGITS + 1];   /* The id of the first session that its fork made. */

    bool paused;               /* It counts as holding no process. */
    bool paused_by_user;       /* And so is kept, whatever it does when idle. */
    bool pausing;              /* It has been given a place among the paused. */
    int64_t wound_down_us;     /* When the shutdown tried to pause it, or 0. */
    unsigned pauses;           /* Under way. */
    struct list pause_waiters; /* For there to be none. */

    struct guest *guest;         /* Or NULL. */
    unsigned guests;             /* With those that are dying. */
    struct list vacancy_waiters; /* For there to be none. */
    bool replacing_sandbox;      /* Nothing more is to start in this one. */
    struct kernel kernel;        /* The main one, and the first in the list. */
    struct list kernels;
    bool halted; /* See halt.h. */
    struct saves_shared saves;
    struct leftovers leftovers;
    struct list commands, installs;
    struct execution *installs_for; /* If it is an installer, and not over. See packages.h. */
    struct disk disk;
    int64_t egress_bytes;
    struct list recent;   /* Executions that are not in the store yet. */
    size_t history_bytes; /* Of all that this server has stored for it. */
    struct events events;

    char *end_reason;
    int64_t files_until_ms;

    unsigned references, holds;
    struct timer idle, lifetime;
    struct waiter opening;
    struct list waiters; /* For it to open. */
    struct job removal;
};

/* Before any is made. Otherwise the node is 0000. */
void sessions_set_node(const char *node);
const char *sessions_node(void);

/* Loads the stored sessions and fills the pool. `proven` hears whether a first sandbox worked. */
bool sessions_start(struct waiter *proven, struct error *err);

/* From now on nothing new is accepted. See shutdown.h. */
void sessions_refuse(void);

/* Those that are opening or open, oldest first. */
const struct list *sessions_all(void);

/* Borrowed. A session of another tenant's is not found; one that has ended says why. */
struct session *session_find(const char *tenant, const char *id, struct error *err);

/* For a link that has been verified. Also finds an ended session whose files are still kept. */
struct session *session_find_files(const char *id, struct error *err);

/* Like session_find, but also an ended one whose files and history are still kept. */
struct session *session_find_history(const char *tenant, const char *id, struct error *err);
struct session *session_find_named(const char *tenant, const char *name);

/* Borrowed, or NULL if it is not admitted. The caller still drops *settings, which it swaps. */
struct session *session_create(const char *tenant, const char *by, struct settings *settings,
                               bool one_shot, struct error *err);

/* Here and below, a waiter's `done` may be called at once. */
void session_wait_open(struct session *session, struct waiter *waiter);

/* Straight after session_create or fork_begin, for variables whose values depend on its id. */
void session_add_env(struct session *session, json_t *env);

/* A JSON merge patch. Nothing changes unless all of it can. */
void session_change(struct session *session, const char *by, json_t *fields, struct waiter *waiter);

/*
 * `reason` completes "the session has ended: ". Its links work until `files_until_ms`, which may
 * be 0. `waiter` may be NULL.
 */
void session_end(struct session *session, const char *by, const char *reason,
                 int64_t files_until_ms, struct waiter *waiter);

/* Also succeeds for one that has ended, and then removes any files that were kept. */
void session_delete(const char *tenant, const char *by, const char *id, struct waiter *waiter);

/* False, with the reason, if it has ended. */
bool session_check_open(const struct session *session, struct error *err);

/* Borrowed until it ends, which is never from within this. NULL if it is refused. */
struct execution *session_execute(struct session *session, const struct execution_request *request,
                                  struct error *err);

/* A reference, for a request's `after`. One that is not in the history counts as failed. */
struct execution *session_prerequisite(struct session *session, const char *id);

/* These do nothing to one that has ended. The second is for one whose client has gone. */
void session_stop(struct execution *execution, enum stop_reason reason);
void session_abandon(struct execution *execution);

/* Whether its sandbox is at work: on a cell, a command or a chore. */
bool session_is_running(const struct session *session);

/* Whether a client's cell or command has yet to end. */
bool session_is_busy(const struct session *session);

/* Ends every process, and gives up the variables. */
void session_restart(struct session *session, const char *by, struct waiter *waiter);

/* Makes it count as live, if there is room. Its kernels start when they are needed. */
bool session_resume(struct session *session, struct error *err);

/* A reference keeps the structure and the files, even after the session has ended. */
struct session *session_ref(struct session *session);
void session_unref(struct session *session);

/* A hold is a reference that also keeps the session from being idle. */
struct session *session_hold(struct session *session);
void session_release(struct session *session);

/* The rest is for the core's own files. */

/* A session that is nobody's, with one reference. `id` is NULL for a new one. */
struct session *session_new(const char *id);

/* Gives a sandbox that exists the new limits. Takes *settings, and leaves the old ones there. */
bool session_adopt_settings(struct session *session, struct settings *settings, struct error *err);

/* Makes it the tenant's, held and opening. Its `opening.done` must be told how that went. */
void session_enrol(struct session *session, const char *tenant, const char *by);
/* The part of session_end that tells nobody, and stores nothing. */
void session_mark_ended(struct session *session, const char *reason, int64_t files_until_ms);

bool sessions_check_serving(struct error *err);

/* After a change of its settings, or of whether it is paused. */
void session_start_idle(struct session *session);
void session_start_lifetime(struct session *session);
