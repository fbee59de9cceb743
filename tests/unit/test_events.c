#include "server/limits/limits.h"
#include "server/session/events.h"
#include "tests/unit/outside.h"
#include "tests/unit/test.h"

enum { RESUME_WINDOW_MS = 300000, BURST_MS = 2000 };

static struct events events;
static struct event_reader first, second;
static int wakes;

static void on_wake(struct event_reader *reader)
{
    wakes++;
}

static void start(void)
{
    limits.max_event_bytes = 64 * KIB;
    limits.max_cell_display_bytes = 2 * MIB;
    first.wake = second.wake = on_wake;
    first.may_return = true;
    events_init(&events);
    ck_assert(events_subscribe(&events, &first, events.last_id));
}

static void publish(char letter, size_t count)
{
    OWNED_BUFFER text = { 0 };
    put_repeated(&text, letter, count);
    events_publish_text(&events, EVENT_FILE, buffer_slice(&text).data);
}

/* `expected` has the first letter of each. */
static void assert_reads(struct event_reader *reader, const char *expected)
{
    OWNED_BUFFER letters = { 0 };
    for (struct event *event; (event = events_read(&events, reader)) != NULL; event_unref(event))
        put_repeated(&letters, buffer_slice(&event->text).data[0], 1);
    assert_holds(&letters, expected);
}

TEST(each_reader_gets_what_followed_its_arrival_and_is_woken)
{
    start();
    publish('a', 1);
    ck_assert(events_subscribe(&events, &second, events.last_id));
    publish('b', 1);
    ck_assert_int_eq(wakes, 3);
    events_close(&events);
    ck_assert_int_eq(wakes, 5);
    assert_reads(&first, "ab");
    assert_reads(&second, "b");
}

TEST_EACH(a_reader_resumes_within_the_window_and_after_it_is_told_of_the_gap, 2)
{
    bool late = run == 1;
    start();
    publish('a', 1);
    uint64_t seen = events.last_id;
    events_unsubscribe(&events, &first);
    publish('b', 1);
    outside_pass_ms(RESUME_WINDOW_MS - !late);
    outside_turn();
    publish('c', 1);
    ck_assert((events.charge.bytes == 0) == late);
    ck_assert(events_subscribe(&events, &first, seen) == !late);
    publish('d', 1);
    assert_reads(&first, late ? "d" : "bcd");
}

TEST(an_id_from_the_future_or_from_before_a_restart_is_a_gap)
{
    start();
    publish('a', 1);
    uint64_t seen = events.last_id;
    ck_assert(!events_subscribe(&events, &second, seen + 1));
    events_unsubscribe(&events, &first);
    events_unsubscribe(&events, &second);
    events_drop(&events);

    outside_pass_ms(1);
    start();
    publish('b', 1);
    ck_assert(!events_subscribe(&events, &second, seen));
    assert_reads(&second, "b");
}

TEST(what_was_read_is_kept_only_for_a_reader_that_may_return)
{
    start();
    first.may_return = false;
    publish('a', 1);
    ck_assert(events.charge.bytes > 0);
    assert_reads(&first, "a");
    ck_assert_uint_eq(events.charge.bytes, 0);
    events_unsubscribe(&events, &first);
    ck_assert(events_prepare(&events, EVENT_CLEAR, NULL) == NULL);
}

TEST(a_reader_that_falls_behind_is_cut_off_alone_and_memory_stays_bounded)
{
    start();
    ck_assert(events_subscribe(&events, &second, events.last_id));
    for (int i = 0; i < 200; i++) {
        outside_pass_ms(BURST_MS);
        publish('a', KIB);
        assert_reads(&first, "a");
        ck_assert_uint_le(events.charge.bytes, 68 * KIB);
        ck_assert(i > 32 || !second.overrun);
    }
    ck_assert(second.overrun && !first.overrun);
    assert_reads(&second, "");
}

TEST(a_burst_larger_than_the_allowance_still_reaches_a_reader_that_keeps_up)
{
    start();
    publish('a', MIB);
    publish('b', MIB);
    assert_reads(&first, "ab");
    publish('c', 1);
    ck_assert_uint_le(events.charge.bytes, 64 * KIB);
    assert_reads(&first, "c");
}

TEST(even_a_burst_has_a_bound)
{
    start();
    for (int i = 0; i < 8; i++)
        publish('a', MIB);
    ck_assert(first.overrun);
    ck_assert_uint_le(events.charge.bytes, 64 * KIB);
}

TEST(an_event_that_was_read_outlives_the_log)
{
    start();
    publish('a', 3);
    struct event *event = events_read(&events, &first);
    events_unsubscribe(&events, &first);
    events_drop(&events);
    ck_assert_uint_eq(events.charge.bytes, 0);
    assert_holds(&event->text, "aaa");
    event_unref(event);
}
