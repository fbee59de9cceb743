/* A session's running sandbox, and the link to it. A session outlives any number of these. */
#pragma once

#include "base/waiter.h"
#include "sandbox/backend.h"
#include "sandbox/link.h"
#include "server/egress/egress.h"

struct session;

struct guest {
    struct session *session;
    const struct backend *backend;
    struct sandbox *sandbox; /* NULL until the session's files are counted and tidied. */
    bool started, dropped;
    struct link link;
    struct egress egress;
    uint32_t last_stream;
    int64_t twin_mb; /* What its memory limit has been raised by. */
    int64_t warden_kills;
    struct timer head_start;
    int64_t head_start_us, cpu_mark_us; /* When the latest began; its use when it last gave way. */
    bool gives_way;
    struct waiter step;
};

static inline struct session *guest_session_of(const struct egress *egress)
{
    return CONTAINER_OF(egress, struct guest, egress)->session;
}

/* Sets session->guest. The session's kernel then hears kernel_guest_started or kernel_guest_lost.
 */
void guest_start(struct session *session);

/* Kills session->guest, if there is one, and tells nobody. Safe within the link's events. */
void guest_drop(struct session *session);

/* NULL unless the session has one that has started. */
struct guest *guest_running(const struct session *session);

/* Of that one, or else zero. */
struct sandbox_usage guest_usage(const struct session *session);

uint32_t guest_new_stream(struct guest *guest);

/* These need one that has started. The first leaves the session's settings to the caller. */
bool guest_set_limits(struct guest *guest, const struct sandbox_limits *wanted, struct error *err);
void guest_make_room(struct guest *guest, int64_t twin_mb);

/* Whether it could take this much more memory. */
bool guest_has_headroom(const struct guest *guest, int64_t mb);

struct sandbox_refusals guest_refusals(const struct guest *guest);
struct sandbox_refusals guest_refusals_since(const struct guest *guest,
                                             struct sandbox_refusals before);

/* For the time by which init must have ended what is to stop in `stop_in_ms`. Never moves later. */
void guest_last_deadline(struct timer *timer, int64_t stop_in_ms, timer_handler *expired);

/*
 * For each execution that starts. Sandboxes have the full weight only for a moment after that, so
 * that quick cells go ahead of long ones and of background jobs, which share the rest equally.
 */
void guest_give_head_start(struct guest *guest);

/* Until no process of the session's is left. `done` may be called at once. */
void guests_wait_gone(struct session *session, struct waiter *waiter);

/* Whether none exists, not even a dying one. */
bool guests_all_gone(void);
