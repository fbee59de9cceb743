/* Each round takes the events that have been heard to a worker, and brings back their changes. */
#include "server/workspace/watcher.h"

#include "base/loop.h"
#include "base/work.h"
#include "server/limits/limits.h"
#include "server/workspace/path.h"
#include "server/workspace/resolve.h"

struct round {
    struct job job;
    struct buffer events, changes;
    size_t room_bytes;
    bool closes, ok;
    struct error error;
    struct list waiters;
};

struct watcher {
    struct watcher_owner *owner; /* NULL once it has been stopped. */
    char *session, *clean_folder, *folder;
    void (*describe)(struct buffer *out, const struct watcher_change *change);
    struct listener listener;
    struct watched watched;
    struct round round;
    struct buffer changes;
    struct charge charge;
    size_t tree_bytes;
    struct timer soon;
    struct list waiters; /* For the next round. */
    bool begun, busy, closed;
};

/* On a worker */

static bool on_change(struct watched *watched, enum file_change kind, const char *name,
                      struct error *err)
{
    struct watcher *watcher = CONTAINER_OF(watched, struct watcher, watched);
    struct round *round = &watcher->round;
    if (round->changes.length >= round->room_bytes)
        return fail(err, ERROR_QUEUE_FULL,
                    "changes came faster than they were read (max_event_bytes), so some were "
                    "missed; watch again");
    OWNED_STRING path = path_join(watcher->folder, name);
    OWNED_STRING clean_path = path_join(watcher->clean_folder, name);
    watcher->describe(&round->changes,
                      &(struct watcher_change){ kind, name, watcher->session, path, clean_path });
    return true;
}

static bool open_tree(struct watcher *watcher, struct error *err)
{
    if (!resolve_links(watcher->session, watcher->clean_folder, FOLLOW_LAST_LINK, &watcher->folder,
                       err))
        return false;
    watcher->watched.folder = watcher->folder;
    return watched_open(&watcher->watched, err);
}

static void run_round(struct job *job)
{
    struct watcher *watcher = CONTAINER_OF(job, struct watcher, round.job);
    struct round *round = &watcher->round;
    round->ok = watcher->begun
                    ? watched_digest(&watcher->watched, buffer_slice(&round->events), &round->error)
                    : open_tree(watcher, &round->error);
    if (!round->ok || round->closes)
        watched_close(&watcher->watched);
}

/* On the loop */

static void advance(struct timer *timer);

/* With the same effect as a missed event. */
static void give_up(struct watcher *watcher, const struct error *err)
{
    watcher->listener.deaf = true;
    watcher->listener.error = *err;
}

static size_t bytes_held(const struct watcher *watcher)
{
    return watcher->tree_bytes + watcher->changes.length + watcher->listener.events.length +
           watcher->round.events.length;
}

static void on_round_done(struct job *job)
{
    struct watcher *watcher = CONTAINER_OF(job, struct watcher, round.job);
    struct round *round = &watcher->round;
    buffer_add(&watcher->changes, buffer_slice(&round->changes));
    buffer_drop(&round->changes);
    buffer_drop(&round->events);
    watcher->tree_bytes = watcher->watched.bytes;
    watcher->begun = true;
    watcher->busy = false;
    notify_end_turn(&watcher->listener);
    watcher->closed = !round->ok || round->closes;
    if (!round->ok || !budget_hold(&watcher->charge, bytes_held(watcher), &round->error))
        give_up(watcher, &round->error);
    budget_set(&watcher->charge, bytes_held(watcher));

    timer_start(&watcher->soon, 0, advance);
    if (watcher->owner == NULL)
        list_move_all(&watcher->waiters, &round->waiters);
    waiters_finish(&round->waiters, NULL);
    if (watcher->owner != NULL && (watcher->changes.length > 0 || watcher->closed))
        watcher->owner->news(watcher->owner);
}

static void start_round(struct watcher *watcher)
{
    if (!notify_take_turn(&watcher->listener))
        return;
    struct round *round = &watcher->round;
    size_t most = (size_t)limits.max_event_bytes;
    round->room_bytes = watcher->changes.length < most ? most - watcher->changes.length : 0;
    round->closes = watcher->owner == NULL || watcher->listener.deaf;
    if (watcher->begun && watcher->owner != NULL) {
        round->events = watcher->listener.events;
        watcher->listener.events = (struct buffer){ 0 };
    }
    list_move_all(&round->waiters, &watcher->waiters);
    budget_set(&watcher->charge, bytes_held(watcher));
    watcher->busy = true;
    work_submit(LANE_WATCH, &round->job, run_round, on_round_done);
}

static void destroy(struct watcher *watcher)
{
    notify_leave(&watcher->listener);
    budget_set(&watcher->charge, 0);
    waiters_finish(&watcher->waiters, NULL);
    buffer_drop(&watcher->changes);
    free(watcher->session);
    free(watcher->clean_folder);
    free(watcher->folder);
    free(watcher);
}

static void advance(struct timer *timer)
{
    struct watcher *watcher = CONTAINER_OF(timer, struct watcher, soon);
    if (watcher->busy)
        return;
    if (!watcher->closed && (!watcher->begun || watcher->owner == NULL || watcher->listener.deaf ||
                             watcher->listener.events.length > 0))
        start_round(watcher);
    else if (watcher->owner == NULL)
        destroy(watcher);
    else
        waiters_finish(&watcher->waiters, NULL);
}

static void on_heard(struct listener *listener)
{
    timer_start(&CONTAINER_OF(listener, struct watcher, listener)->soon, 0, advance);
}

struct watcher *watcher_start(const struct watcher_plan *plan, struct watcher_owner *owner,
                              struct error *err)
{
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    if (!notify_join(&watcher->listener, plan->session, err)) {
        free(watcher);
        return NULL;
    }
    watcher->owner = owner;
    watcher->session = xstrdup(plan->session);
    watcher->clean_folder = xstrdup(plan->folder);
    watcher->describe = plan->describe;
    watcher->listener.heard = on_heard;
    watcher->charge.account = plan->account;
    watcher->watched = (struct watched){ .session = watcher->session,
                                         .listener = &watcher->listener,
                                         .recursive = plan->recursive,
                                         .report = on_change };
    list_init(&watcher->watched.folders);
    list_init(&watcher->round.waiters);
    list_init(&watcher->waiters);
    timer_start(&watcher->soon, 0, advance);
    return watcher;
}

void watcher_catch_up(struct watcher *watcher, struct waiter *waiter)
{
    notify_poll();
    list_append(&watcher->waiters, &waiter->node);
    timer_start(&watcher->soon, 0, advance);
}

bool watcher_check(const struct watcher *watcher, struct error *err)
{
    if (watcher->closed)
        *err = watcher->listener.error;
    return !watcher->closed;
}

bool watcher_take(struct watcher *watcher, struct buffer *changes, struct error *err)
{
    if (watcher->changes.length == 0)
        return watcher_check(watcher, err);
    *changes = watcher->changes;
    watcher->changes = (struct buffer){ 0 };
    budget_set(&watcher->charge, bytes_held(watcher));
    return true;
}

void watcher_stop(struct watcher *watcher, struct waiter *waiter)
{
    watcher->owner = NULL;
    if (waiter != NULL)
        list_append(&watcher->waiters, &waiter->node);
    timer_start(&watcher->soon, 0, advance);
}
