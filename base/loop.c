#include "base/loop.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

enum { RETRY_MS = 10 };

static struct {
    int epoll_fd;
    struct epoll_event batch[64];
    int batch_length;
    struct list deferred; /* Watches that Linux had no room for. */
    struct timer **heap;  /* Earliest first. Slot 0 is unused. */
    size_t heap_length, heap_capacity;
} loop;

void loop_init(void)
{
    list_init(&loop.deferred);
    loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop.epoll_fd < 0)
        die("cannot create the event loop: %m");
}

/* False only if Linux has no room for it now. */
static bool add_watch(struct watch *watch)
{
    struct epoll_event event = { .events = watch->events, .data.ptr = watch };
    if (epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0)
        return true;
    if (errno != ENOSPC && errno != ENOMEM)
        die("cannot watch a descriptor: %m");
    return false;
}

void watch_start(struct watch *watch, int fd, uint32_t events, watch_handler *ready)
{
    bool started = watch->ready != NULL;
    bool changed = events != watch->events;
    watch->ready = ready;
    watch->fd = fd;
    watch->events = events;

    struct epoll_event event = { .events = events, .data.ptr = watch };
    if (!started) {
        list_init(&watch->deferred);
        if (!add_watch(watch))
            list_append(&loop.deferred, &watch->deferred);
    } else if (changed && list_empty(&watch->deferred) &&
               epoll_ctl(loop.epoll_fd, EPOLL_CTL_MOD, fd, &event) < 0) {
        die("cannot change a watch: %m");
    }
}

void watch_stop(struct watch *watch)
{
    if (watch->ready == NULL)
        return;
    watch->ready = NULL;
    list_remove(&watch->deferred);
    epoll_ctl(loop.epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);

    /* Its owner may be freed before the rest of this batch is handled. */
    for (int i = 0; i < loop.batch_length; i++)
        if (loop.batch[i].data.ptr == watch)
            loop.batch[i].data.ptr = NULL;
}

static void heap_put(struct timer *timer, size_t position)
{
    loop.heap[position] = timer;
    timer->position = position;
}

/* Puts `timer` into the hole at `position`, or wherever above or below it belongs. */
static void heap_settle(struct timer *timer, size_t position)
{
    for (; position > 1 && timer->deadline_us < loop.heap[position / 2]->deadline_us; position /= 2)
        heap_put(loop.heap[position / 2], position);

    for (size_t child; (child = position * 2) <= loop.heap_length; position = child) {
        if (child < loop.heap_length &&
            loop.heap[child + 1]->deadline_us < loop.heap[child]->deadline_us)
            child++;
        if (timer->deadline_us <= loop.heap[child]->deadline_us)
            break;
        heap_put(loop.heap[child], position);
    }
    heap_put(timer, position);
}

void timer_start(struct timer *timer, int64_t delay_ms, timer_handler *expired)
{
    if (loop.heap_length + 2 > loop.heap_capacity) {
        loop.heap_capacity = MAX(loop.heap_capacity * 2, 16);
        loop.heap = xreallocarray(loop.heap, loop.heap_capacity, sizeof(struct timer *));
    }
    timer->expired = expired;
    timer->deadline_us = clock_now_us() + delay_ms * 1000;
    heap_settle(timer, timer_running(timer) ? timer->position : ++loop.heap_length);
}

void timer_stop(struct timer *timer)
{
    if (!timer_running(timer))
        return;
    struct timer *last = loop.heap[loop.heap_length--];
    if (last != timer)
        heap_settle(last, timer->position);
    timer->position = 0;
}

/* Whether any fired. One that restarts itself waits a turn, so it cannot starve descriptors. */
static bool run_timers(void)
{
    int64_t now_us = clock_now_us();
    size_t fired = 0;
    for (size_t most = loop.heap_length;
         fired < most && loop.heap_length > 0 && loop.heap[1]->deadline_us <= now_us; fired++) {
        struct timer *timer = loop.heap[1];
        timer_stop(timer);
        timer->expired(timer);
    }
    return fired > 0;
}

static int time_to_next_timer_ms(void)
{
    if (loop.heap_length == 0)
        return -1;
    int64_t wait_ms = (loop.heap[1]->deadline_us - clock_now_us() + 999) / 1000;
    return (int)MIN(MAX(wait_ms, 0), INT_MAX);
}

void loop_turn(void)
{
    /* A timer may have done what the caller is waiting for, so do not sleep after one. */
    int wait_ms = run_timers() ? 0 : time_to_next_timer_ms();
    list_for_each (watch, &loop.deferred, struct watch, deferred)
        if (add_watch(watch))
            list_remove(&watch->deferred);
    if (!list_empty(&loop.deferred) && (wait_ms < 0 || wait_ms > RETRY_MS))
        wait_ms = RETRY_MS;

    int count = epoll_wait(loop.epoll_fd, loop.batch, (int)LENGTH(loop.batch), wait_ms);
    if (count < 0 && errno != EINTR)
        die("cannot wait for events: %m");

    loop.batch_length = MAX(count, 0);
    for (int i = 0; i < loop.batch_length; i++) {
        struct watch *watch = loop.batch[i].data.ptr;
        if (watch != NULL)
            watch->ready(watch, loop.batch[i].events);
    }
    loop.batch_length = 0;
}
