#include "tests/unit/observer.h"

#include <sys/param.h>

#include "base/clock.h"

static struct submission *entry_of(struct observer *observer, const char *id)
{
    size_t i = 0;
    while (i < observer->count && strcmp(observer->ledger[i].id, id) != 0)
        i++;
    ck_assert_msg(i < observer->count, "an execution that nobody submitted");
    return &observer->ledger[i];
}

void observer_submitted(struct observer *observer, const struct execution *execution)
{
    ck_assert(observer->count < LEDGER_ENTRIES);
    struct submission *entry = &observer->ledger[observer->count++];
    memcpy(entry->id, execution->id, sizeof entry->id);
    entry->serial = execution->serial;
}

void observer_answered(struct observer *observer, const struct cell *cell)
{
    struct submission *entry = entry_of(observer, cell->id);
    entry->answered = true;
    entry->outcome = *cell;
}

static void assert_as_answered(const struct execution *execution, const struct submission *entry)
{
    ck_assert_str_eq(execution->id, entry->id);
    ck_assert(execution_finished(execution) == entry->answered);
    if (!entry->answered)
        return;
    struct cell seen = { 0 };
    cell_copy_outcome(&seen, execution);
    ck_assert(seen.status == entry->outcome.status && seen.count == entry->outcome.count);
    ck_assert(seen.fate == entry->outcome.fate && seen.exit_code == entry->outcome.exit_code);
    ck_assert_str_eq(seen.lost, entry->outcome.lost);
    ck_assert_str_eq(seen.output, entry->outcome.output);
    ck_assert_str_eq(seen.message, entry->outcome.message);
}

/* Events */

static void on_wake(struct event_reader *reader)
{
    CONTAINER_OF(reader, struct observer, reader)->woken = true;
}

static void subscribe(struct observer *observer)
{
    struct events *events = &observer->session->events;
    observer->subscribed = observer->woken = true;
    if (events_subscribe(events, &observer->reader, observer->last_id))
        return;
    observer->missed_some = true;
    observer->last_id =
        observer->reader.next != NULL ? observer->reader.next->id - 1 : events->last_id;
}

static void unsubscribe(struct observer *observer)
{
    events_unsubscribe(&observer->session->events, &observer->reader);
    observer->subscribed = false;
}

static void hear_of_execution(struct observer *observer, const struct event *event)
{
    struct submission *entry = entry_of(observer, event->execution_id);
    ck_assert_msg(entry->heard != HEARD_DONE, "event %d after done", event->type);
    ck_assert((entry->heard == HEARD_NOTHING) == (event->type == EVENT_QUEUED) ||
              observer->missed_some);
    if (event->type == EVENT_QUEUED) {
        entry->heard = HEARD_QUEUED;
    } else if (event->type == EVENT_STARTED) {
        ck_assert_msg(entry->heard != HEARD_STARTED, "it started twice");
        entry->heard = HEARD_STARTED;
    } else if (event->type == EVENT_DONE) {
        ck_assert(entry->answered);
        assert_as_answered(event->execution, entry);
        entry->heard = HEARD_DONE;
    } else {
        ck_assert(entry->heard == HEARD_STARTED || observer->missed_some);
    }
}

static void read_events(struct observer *observer)
{
    struct events *events = &observer->session->events;
    if (observer->reader.overrun) {
        unsubscribe(observer);
        subscribe(observer);
        ck_assert_msg(observer->missed_some, "overrun, yet nothing is missing");
    }
    for (struct event *event; (event = events_read(events, &observer->reader)) != NULL;) {
        ck_assert_msg(observer->woken, "an event came and woke nobody");
        ck_assert_msg(!observer->heard_end, "event %d after the session's end", event->type);
        ck_assert_uint_eq(event->id, ++observer->last_id);
        observer->heard_end = event->type == EVENT_ENDED;
        if (event->execution_id[0] != '\0')
            hear_of_execution(observer, event);
        event_unref(event);
    }
    if (observer->reader.overrun)
        return; /* Its grace ran out while it was reading. */
    ck_assert_uint_eq(observer->last_id, events->last_id);
    observer->woken = false;
}

/* History */

struct question {
    struct history_query query;
    struct observer *observer;
    size_t first;
    char id[EXECUTION_ID_DIGITS + 1];
};

static void check_page(const struct question *question)
{
    const struct history_query *query = &question->query;
    const struct observer *observer = question->observer;
    size_t left = query->id != NULL ? 1 : observer->count - question->first;
    ck_assert_uint_eq(query->count, MIN(left, query->most));
    ck_assert(query->has_more == (left > query->most));
    for (size_t i = 0; i < query->count; i++)
        assert_as_answered(query->found[i], &observer->ledger[question->first + i]);
}

static void on_history(struct history_query *query, const struct error *err)
{
    struct question *question = CONTAINER_OF(query, struct question, query);
    ck_assert_msg(err == NULL, "%s", err != NULL ? err->message : "");
    if (query->session->phase != SESSION_ENDED)
        check_page(question);
    history_query_clear(query);
    session_unref(query->session);
    free(question);
}

static void ask_history(struct observer *observer)
{
    size_t first = observer->count - random_below(MIN(observer->count, 8) + 1);
    struct question *question = xcalloc(1, sizeof *question);
    *question = (struct question){
        .query = { .after_serial =
                       first > 0 ? observer->ledger[first - 1].serial : observer->first_serial - 1,
                   .most = 1 + random_below(5),
                   .done = on_history },
        .observer = observer,
        .first = first,
    };
    if (first < observer->count && random_below(3) == 0)
        question->query.id = memcpy(question->id, observer->ledger[first].id, sizeof question->id);
    history_read(session_ref(observer->session), &question->query);
}

void observer_acts(struct observer *observer)
{
    size_t choice = random_below(10);
    if (choice < 3)
        ask_history(observer);
    else if (!observer->subscribed)
        subscribe(observer);
    else if (choice == 3)
        unsubscribe(observer);
    else
        read_events(observer);
}

void observer_start(struct observer *observer, struct session *session)
{
    memset(observer, 0, sizeof *observer);
    observer->session = session;
    observer->first_serial = clock_wall_ms() * 1000;
    observer->reader.wake = on_wake;
    observer->reader.may_return = random_below(4) > 0;
    observer->last_id = session->events.last_id;
    subscribe(observer);
}

void observer_finish(struct observer *observer)
{
    if (!observer->subscribed)
        subscribe(observer);
    do
        read_events(observer);
    while (observer->reader.overrun);
    unsubscribe(observer);
    ck_assert(observer->session->events.closed);
    ck_assert(observer->heard_end || observer->missed_some);
    for (size_t i = 0; i < observer->count; i++) {
        ck_assert_msg(observer->ledger[i].answered, "an execution outlived its session");
        ck_assert(observer->ledger[i].heard == HEARD_DONE || observer->missed_some);
    }
}
