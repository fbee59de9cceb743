/*
 * A session's executions, from their arrival on. One stays in memory until it has ended and been
 * written to the store, which no reply waits for. Each step is also published as an event.
 */
#pragma once

#include "base/work.h"
#include "server/session/verdict.h"

struct session;

/* These three ignore a silent execution, except that the last still ends it. */
void history_add(struct session *session, struct execution *execution);
void history_started(struct session *session, struct execution *execution);

/* As execution_take, and passes the news on. */
bool history_take(struct execution *execution, enum message_type type, struct wire *fields);

/* Gives the verdict, tells whoever waits, and drops the caller's reference and hold. */
void history_conclude(struct session *session, struct execution *execution,
                      struct circumstances known);

/* Borrowed. NULL unless it is still in memory, as every unfinished one is. */
struct execution *history_recent(const struct session *session, const char *id);

struct history_query {
    /* One execution, or with no id a page of them, oldest first. */
    const char *id;
    int64_t after_serial;
    size_t most;
    void (*done)(struct history_query *query, const struct error *err);

    /* References. Unfinished ones are live: see codec_snapshot. */
    struct execution **found;
    size_t count;
    bool has_more;
    int64_t dropped; /* From the whole history, to keep it within its limits. */

    struct session *session;
    struct job job;
    size_t bytes;
    struct charge charge;
    bool ok;
    struct error error;
};

/* The caller keeps a reference to the session until `done`, which is called later. */
void history_read(struct session *session, struct history_query *query);
void history_query_clear(struct history_query *query);

/* Of a session that has gone. On LANE_HISTORY. */
void history_forget(const char *session_id);
