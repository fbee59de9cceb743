#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "tests/unit/outside.h"
#include "tests/unit/test.h"

static struct alarm {
    struct timer timer;
    int64_t due_ms; /* Or 0. */
} alarms[50];

static int64_t now_ms = 1, last_due_ms;
static int calls;

static void on_alarm(struct timer *timer)
{
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);
    ck_assert(alarm->due_ms != 0 && alarm->due_ms <= now_ms && alarm->due_ms >= last_due_ms);
    last_due_ms = alarm->due_ms;
    alarm->due_ms = 0;
}

TEST_EACH(timers_fire_once_in_order_however_they_are_moved_and_stopped, 3)
{
    random_seed(run);
    for (int step = 0; step < 3000; step++) {
        struct alarm *alarm = &alarms[random_below(LENGTH(alarms))];
        int64_t delay_ms = (int64_t)random_below(100);
        if (random_below(4) == 0) {
            timer_stop(&alarm->timer);
            alarm->due_ms = 0;
        } else {
            timer_start(&alarm->timer, delay_ms, on_alarm);
            alarm->due_ms = now_ms + delay_ms;
        }
        if (step % 10 != 0)
            continue;
        now_ms += 7;
        outside_pass_ms(7);
        outside_turn();
        for (size_t i = 0; i < LENGTH(alarms); i++)
            ck_assert(timer_running(&alarms[i].timer) ? alarms[i].due_ms > now_ms
                                                      : alarms[i].due_ms == 0);
    }
}

static void restart(struct timer *timer)
{
    timer_start(timer, 0, restart);
}

static void count_call(struct watch *watch, uint32_t events)
{
    calls++;
}

TEST(a_timer_that_restarts_itself_does_not_starve_descriptors)
{
    static struct timer timer;
    static struct watch watch;
    OWNED_FD fd = eventfd(1, 0);
    restart(&timer);
    watch_start(&watch, fd, EPOLLIN, count_call);
    loop_turn();
    ck_assert_int_eq(calls, 1);
}

static struct watch *rivals[2];

static void free_rivals(struct watch *watch, uint32_t events)
{
    calls++;
    for (size_t i = 0; i < LENGTH(rivals); i++) {
        watch_stop(rivals[i]);
        free(rivals[i]);
    }
}

TEST(a_watch_freed_by_another_in_the_same_batch_is_not_called)
{
    for (size_t i = 0; i < LENGTH(rivals); i++) {
        rivals[i] = xcalloc(1, sizeof(struct watch));
        watch_start(rivals[i], eventfd(1, 0), EPOLLIN, free_rivals);
    }
    loop_turn();
    ck_assert_int_eq(calls, 1);
}
