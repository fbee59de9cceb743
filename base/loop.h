/*
 * The process's one event loop: descriptors and timers. Watches and timers live inside their
 * owners, start as zero, and may be stopped and freed from any callback. Main thread only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/list.h"

struct watch;
typedef void watch_handler(struct watch *watch, uint32_t events);

struct watch {
    watch_handler *ready; /* NULL while stopped. */
    int fd;
    uint32_t events;
    struct list deferred;
};

struct timer;
typedef void timer_handler(struct timer *timer);

struct timer {
    timer_handler *expired;
    int64_t deadline_us;
    size_t position; /* In the heap, from 1. Zero while stopped. */
};

void loop_init(void);

/* Runs the timers that are due, waits for the next events, and handles them. */
void loop_turn(void);

/*
 * Level-triggered. Starting a started watch changes its events. The descriptor stays borrowed.
 * Linux allows each user only so many watches, and cells run as our user: if they are used up, a
 * new one waits until there is room.
 */
void watch_start(struct watch *watch, int fd, uint32_t events, watch_handler *ready);
void watch_stop(struct watch *watch);

/* Fires once. Starting a started timer moves it. With no delay it fires before the loop sleeps. */
void timer_start(struct timer *timer, int64_t delay_ms, timer_handler *expired);
void timer_stop(struct timer *timer);

static inline bool timer_running(const struct timer *timer)
{
    return timer->position != 0;
}
