#include "server/workspace/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/loop.h"
#include "base/table.h"
#include "server/limits/limits.h"

enum {
    EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_DELETE_SELF |
             IN_MOVE_SELF | IN_EXCL_UNLINK,
    REST_MS = 2, /* Between reads. Meanwhile Linux merges a run of writes into one event. */
    SECOND_US = 1000000,
};

/* What one session's listeners have between them. */
struct share {
    int64_t listeners, folders;
    int64_t second, events; /* Handed out in that second. */
    struct listener *turn;  /* Or NULL. */
    struct list waiting;
};

/* One of Linux's watches. Two listeners to a folder get the same one. */
struct mark {
    int number; /* First, so that a number is a key. */
    struct listener **listeners;
    size_t count;
};

static struct {
    int fd;
    struct watch readable;
    struct timer rest;
    struct table shares;  /* By the session's id. */
    pthread_mutex_t lock; /* Of `marks`, and of each share's `folders`. */
    void *marks;
} notify = { .fd = -1,

             .lock = PTHREAD_MUTEX_INITIALIZER };

/* Marks, all with the lock held */

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct mark *find_mark(int number)
{
    struct mark **slot = tfind(&number, &notify.marks, compare_numbers);
    return slot != NULL ? *slot : NULL;
}

/* The mark's count if it is not there. */
static size_t position_of(const struct mark *mark, const struct listener *listener)
{
    size_t i = 0;
    while (i < mark->count && mark->listeners[i] != listener)
        i++;
    return i;
}

static void attach(struct listener *listener, int number)
{
    struct mark *mark = find_mark(number);
    if (mark == NULL) {
        mark = xcalloc(1, sizeof *mark);
        mark->number = number;
        tsearch(mark, &notify.marks, compare_numbers);
    }
    if (position_of(mark, listener) < mark->count)
        return;
    mark->listeners = xreallocarray(mark->listeners, mark->count + 1, sizeof(struct listener *));
    mark->listeners[mark->count++] = listener;
    listener->share->folders++;
}

static void detach(struct listener *listener, int number)
{
    struct mark *mark = find_mark(number);
    size_t position = position_of(mark, listener);
    mark->listeners[position] = mark->listeners[--mark->count];
    listener->share->folders--;
    if (mark->count > 0)
        return;
    inotify_rm_watch(notify.fd, number);
    tdelete(mark, &notify.marks, compare_numbers);
    free(mark->listeners);
    free(mark);
}

static int add_mark(struct listener *listener, int folder_fd, struct error *err)
{
    /* inotify takes only paths, and this is the one path that no sandbox can change. */
    OWNED_STRING path = xasprintf("/proc/self/fd/%d", folder_fd);
    int number = inotify_add_watch(notify.fd, path, EVENTS | IN_ONLYDIR);
    if (number < 0) {
        if (errno == ENOSPC)
            error_set(err, ERROR_SERVER_FULL,
                      "the server can watch no more folders (fs.inotify.max_user_watches)");
        else
            error_set_errno(err, "cannot watch a folder");
        return -1;
    }
    attach(listener, number);
    if (listener->share->folders <= limits.max_watched_folders)
        return number;
    detach(listener, number);
    error_set(err, ERROR_QUOTA,
              "the session's watchers would cover more than %" PRId64
              " folders (max_watched_folders); watch a smaller tree",
              limits.max_watched_folders);
    return -1;
}

int notify_add(struct listener *listener, int folder_fd, struct error *err)
{
    pthread_mutex_lock(&notify.lock);
    int number = add_mark(listener, folder_fd, err);
    pthread_mutex_unlock(&notify.lock);
    return number;
}

void notify_remove(struct listener *listener, int number)
{
    pthread_mutex_lock(&notify.lock);
    detach(listener, number);
    pthread_mutex_unlock(&notify.lock);
}

/* Handing out events */

static bool check_share(struct listener *listener, int64_t second, struct error *err)
{
    struct share *share = listener->share;
    share->events = share->second == second ? share->events + 1 : 1;
    share->second = second;
    if (share->events > limits.max_watch_events_per_s)
        return fail(err, ERROR_QUEUE_FULL,
                    "the session's watchers got more than %" PRId64
                    " changes in a second (max_watch_events_per_s), so some were missed; watch "
                    "again",
                    limits.max_watch_events_per_s);
    return listener->events.length < (size_t)limits.max_event_bytes ||
           fail(err, ERROR_QUEUE_FULL,
                "changes came faster than the server could follow (max_event_bytes), so some were "
                "missed; watch again");
}

static void hand_out(const struct inotify_event *event, int64_t second)
{
    const struct mark *mark = find_mark(event->wd);
    for (size_t i = 0; mark != NULL && i < mark->count; i++) {
        struct listener *listener = mark->listeners[i];
        if (listener->deaf)
            continue;
        listener->deaf = !check_share(listener, second, &listener->error);
        if (listener->deaf || listener->events.length == 0)
            listener->heard(listener);
        if (!listener->deaf)
            buffer_append(&listener->events, event, sizeof *event + event->len);
    }
}

/* Linux does not say whose events it has dropped. */
static void deafen(const void *slot, VISIT visit, int depth)
{
    const struct mark *mark = *(struct mark *const *)slot;
    for (size_t i = 0; i < mark->count; i++) {
        struct listener *listener = mark->listeners[i];
        if (listener->deaf)
            continue;
        listener->deaf = true;
        error_set(&listener->error, ERROR_QUEUE_FULL,
                  "the server's queue of changes overflowed (fs.inotify.max_queued_events), so "
                  "some may have been missed; watch again");
        listener->heard(listener);
    }
}

void notify_poll(void)
{
    size_t waiting = fd_unread_bytes(notify.fd);
    if (waiting == 0)
        return;
    OWNED_BUFFER room = { 0 };
    char *events = buffer_reserve(&room, waiting);
    ssize_t length = read(notify.fd, events, waiting);
    int64_t second = clock_now_us() / SECOND_US;

    pthread_mutex_lock(&notify.lock);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)(events + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->mask & IN_Q_OVERFLOW)
            twalk(notify.marks, deafen);
        else
            hand_out(event, second);
    }
    pthread_mutex_unlock(&notify.lock);
}

static void on_rested(struct timer *timer);

static void on_readable(struct watch *watch, uint32_t events)
{
    notify_poll();
    watch_stop(watch);
    timer_start(&notify.rest, REST_MS, on_rested);
}

static void on_rested(struct timer *timer)
{
    watch_start(&notify.readable, notify.fd, EPOLLIN, on_readable);
}

void notify_start(void)
{
    if (notify.fd < 0 && (notify.fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0)
        on_rested(&notify.rest);
}

/* Listeners */

static struct share *share_of(const char *session)
{
    struct share *share = table_get(&notify.shares, session, sizeof *share);
    if (share->listeners == 0)
        list_init(&share->waiting);
    return share;
}

bool notify_join(struct listener *listener, const char *session, struct error *err)
{
    notify_start();
    if (notify.fd < 0)
        return fail(err, ERROR_SERVER_FULL,
                    "the server cannot watch files now (fs.inotify.max_user_instances)");
    list_init(&listener->node);
    listener->share = share_of(session);
    if (++listener->share->listeners <= limits.max_watchers)
        return true;
    notify_leave(listener);
    return fail(err, ERROR_QUOTA,
                "the session has its limit of %" PRId64 " watchers (max_watchers); stop one",
                limits.max_watchers);
}

void notify_leave(struct listener *listener)
{
    struct share *share = listener->share;
    buffer_drop(&listener->events);
    if (--share->listeners == 0)
        table_remove(&notify.shares, share);
}

bool notify_take_turn(struct listener *listener)
{
    struct share *share = listener->share;
    if (share->turn == NULL)
        share->turn = listener;
    if (share->turn != listener && list_empty(&listener->node))
        list_append(&share->waiting, &listener->node);
    return share->turn == listener;
}

void notify_end_turn(struct listener *listener)
{
    struct share *share = listener->share;
    share->turn = list_first(&share->waiting, struct listener, node);
    if (share->turn != NULL) {
        list_remove(&share->turn->node);
        share->turn->heard(share->turn);
    }
}
