#include "server/session/history.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/session/codec.h"
#include "server/session/follower.h"
#include "server/session/scribe.h"
#include "server/session/session.h"
#include "server/session/statistics.h"
#include "server/session/unfinished.h"
#include "server/store/journal.h"

/* A page ends once it holds this much. */
#define PAGE_BYTES (4 * MIB)

/* Publishing */

static void publish_execution(struct session *session, enum event_type type,
                              struct execution *execution)
{
    struct event *event = events_prepare(&session->events, type, execution);
    if (event != NULL) {
        event->execution = codec_snapshot(execution);
        events_publish(&session->events, event);
    }
}

/* `content` borrows all that it holds. */
static void publish(struct execution *execution, const struct event *content)
{
    struct event *event = events_prepare(&execution->session->events, content->type, execution);
    if (event != NULL) {
        event_copy_content(event, content);
        events_publish(&execution->session->events, event);
    }
    if (execution->request.kind == EXECUTION_CELL && content->type != EVENT_CLEAR)
        followers_tell(execution, content);
}

static struct buffer borrow(struct slice text)
{
    return (struct buffer){ .data = (char *)text.data, .length = text.length };
}

static void on_output(struct transcript *transcript, const struct transcript_news *news)
{
    const struct event content = {
        .type = news->display != NULL ? (news->replaces ? EVENT_UPDATE : EVENT_DISPLAY)
                : news->cleared       ? EVENT_CLEAR
                                      : EVENT_TEXT,
        .which = news->which,
        .number = news->number,
        .text = borrow(news->text),
        .display = news->display != NULL ? *news->display : (struct display){ 0 },
    };
    publish(CONTAINER_OF(transcript, struct execution, transcript), &content);
}

/* The transcript repairs text, and a command's followers want its bytes. */
static void tell_raw_text(struct execution *command, struct wire fields)
{
    struct event content = { .type = EVENT_TEXT, .which = (enum text_stream)wire_number(&fields) };
    wire_number(&fields);
    content.text = borrow(wire_bytes(&fields));
    followers_tell(command, &content);
}

bool history_take(struct execution *execution, enum message_type type, struct wire *fields)
{
    struct wire unread = *fields;
    if (!execution_take(execution, type, fields))
        return false;
    if (type == MESSAGE_SPAWNED)
        followers_tell(execution, &(struct event){ .type = EVENT_STARTED });
    else if (type == MESSAGE_TEXT && execution->request.kind == EXECUTION_COMMAND)
        tell_raw_text(execution, unread);
    else if (type == MESSAGE_CLEAR) /* The transcript puts off one that is to wait. */
        followers_tell(execution,
                       &(struct event){ .type = EVENT_CLEAR, .number = wire_number(&unread) != 0 });
    else if (type == MESSAGE_PROMPT && execution->prompt != PROMPT_NONE)
        publish(execution, &(struct event){ .type = EVENT_PROMPT,
                                            .text = execution->prompt_text,
                                            .number = execution->prompt == PROMPT_HIDDEN });
    return true;
}

void history_add(struct session *session, struct execution *execution)
{
    static int64_t last_serial;
    execution->session = execution->request.unasked ? session_ref(session) : session_hold(session);
    if (execution->request.silent)
        return;
    execution->serial = last_serial = MAX(last_serial + 1, clock_wall_ms() * 1000);
    execution->transcript.observer = on_output;
    list_append(&session->recent, &execution_ref(execution)->in_history);
    execution->accepted_us = clock_now_us();
    trail_started(execution);
    unfinished_watch(execution);
    publish_execution(session, EVENT_QUEUED, execution);
}

void history_started(struct session *session, struct execution *execution)
{
    bool first_try = execution->status == STATUS_QUEUED; /* A kernel may die before it gets one. */
    execution->status = STATUS_RUNNING;
    execution->started_us = clock_now_us();
    session->disk.exact = false;
    disk_watch(session);
    if (execution->request.kind != EXECUTION_PACKAGES)
        guest_give_head_start(session->guest);
    if (!first_try || execution->request.silent)
        return;
    publish_execution(session, EVENT_STARTED, execution);
    if (execution->request.kind == EXECUTION_CELL)
        followers_tell(execution, &(struct event){ .type = EVENT_STARTED });
}

/* Writing */

static void store(struct session *session, struct execution *execution)
{
    struct error unused;
    session->history_bytes += execution_bytes_with_source(execution);
    bool wanted = (session->phase != SESSION_ENDED || session->files_until_ms > 0) &&
                  (execution_bytes_with_source(execution) <= 64 * KIB || disk_check_host(&unused));
    unfinished_end(execution, wanted);
    scribe_take(execution, wanted);
}

void history_conclude(struct session *session, struct execution *execution,
                      struct circumstances known)
{
    execution->stream = 0;
    known.settings = &session->settings;
    known.disk_problem = session->disk.problem;
    if (!execution->request.silent)
        recovery_report(execution->kernel, execution);
    if (execution->started_us != 0 && !execution->ended) {
        execution->duration_us = clock_now_us() - execution->started_us;
        execution->artifacts_truncated = true;
    }
    verdict_give(execution, &known);
    buffer_drop(&execution->payload);
    if (execution->after != NULL)
        execution_unref(execution->after);
    execution->after = NULL;

    followers_tell(execution, &(struct event){ .type = EVENT_DONE });
    if (!execution->request.silent) {
        trail_ended(execution);
        statistics_execution(execution);
        publish_execution(session, EVENT_DONE, execution);
    }
    if (execution->request.done != NULL)
        execution->request.done(execution_ref(execution));
    waiters_finish(&execution->waiters, NULL);
    if (!execution->request.silent)
        store(session, execution);
    if (execution->request.unasked)
        session_unref(session);
    else
        session_release(session);
    execution_unref(execution);
}

/* Reading */

struct execution *history_recent(const struct session *session, const char *id)
{
    list_for_each (execution, &session->recent, struct execution, in_history)
        if (strcmp(execution->id, id) == 0)
            return execution;
    return NULL;
}

static void add_found(struct history_query *query, struct execution *execution)
{
    query->found = xreallocarray(query->found, query->count + 1, sizeof(struct execution *));
    query->found[query->count++] = execution;
}

static bool on_entry(const struct journal_entry *entry, void *context)
{
    struct history_query *query = context;
    query->has_more = query->count == query->most || query->bytes > PAGE_BYTES;
    if (query->has_more)
        return false;
    struct execution *execution = codec_decode(entry->body);
    if (execution == NULL) {
        log_line("session %s: the stored execution %s is damaged", entry->session, entry->id);
        return true;
    }
    add_found(query, execution);
    query->bytes += entry->body.length;
    return true;
}

static void read_stored(struct job *job)
{
    struct history_query *query = CONTAINER_OF(job, struct history_query, job);
    const char *session = query->session->id;
    query->ok = query->id != NULL
                    ? journal_find(session, query->id, on_entry, query, &query->error)
                    : journal_read(session, query->after_serial, on_entry, query, &query->error);
    query->dropped = journal_dropped(session);
}

static int compare_serials(const void *a, const void *b)
{
    int64_t left = (*(struct execution *const *)a)->serial;
    int64_t right = (*(struct execution *const *)b)->serial;
    return (left > right) - (left < right);
}

/* The lane keeps its order, so each execution was either in the store or is still in memory. */
static void add_recent(struct history_query *query)
{
    int64_t last_serial = query->has_more ? query->found[query->count - 1]->serial : INT64_MAX;
    list_for_each (execution, &query->session->recent, struct execution, in_history)
        if (query->id != NULL
                ? strcmp(execution->id, query->id) == 0
                : execution->serial > query->after_serial && execution->serial < last_serial)
            add_found(query, execution_ref(execution));
    if (query->count > 1)
        qsort(query->found, query->count, sizeof(struct execution *), compare_serials);

    size_t kept = 0;
    query->bytes = 0;
    while (kept < query->count && kept < query->most && query->bytes <= PAGE_BYTES)
        query->bytes += execution_bytes_with_source(query->found[kept++]);
    query->has_more |= query->count > kept;
    while (query->count > kept)
        execution_unref(query->found[--query->count]);
}

static void on_read(struct job *job)
{
    struct history_query *query = CONTAINER_OF(job, struct history_query, job);
    if (query->ok)
        add_recent(query);
    query->ok = query->ok && budget_hold(&query->charge, query->bytes, &query->error);
    if (!query->ok)
        history_query_clear(query);
    query->done(query, query->ok ? NULL : &query->error);
}

void history_read(struct session *session, struct history_query *query)
{
    query->session = session;
    query->charge.account = session->account;
    scribe_flush();
    work_submit(LANE_HISTORY, &query->job, read_stored, on_read);
}

void history_query_clear(struct history_query *query)
{
    while (query->count > 0)
        execution_unref(query->found[--query->count]);
    free(query->found);
    query->found = NULL;
    query->bytes = 0;
    query->has_more = false;
    budget_set(&query->charge, 0);
}

void history_forget(const char *session_id)
{
    struct error err;
    if (!journal_forget(session_id, &err))
        log_line("session %s: cannot remove its history: %s", session_id, err.message);
}
