/* Holds a session's events and its history to a ledger of what was really submitted and answered.
 */
#pragma once

#include "tests/unit/core.h"

enum { LEDGER_ENTRIES = 512 };

struct observer {
    struct session *session;
    struct submission {
        char id[EXECUTION_ID_DIGITS + 1];
        int64_t serial;
        bool answered;
        struct cell outcome;
        enum { HEARD_NOTHING, HEARD_QUEUED, HEARD_STARTED, HEARD_DONE } heard;
    } ledger[LEDGER_ENTRIES];
    size_t count;
    int64_t first_serial; /* What an earlier server stored comes before it. */

    struct event_reader reader;
    uint64_t last_id;
    bool subscribed, woken, missed_some, heard_end;
};

/* The session is borrowed until observer_finish, by when it must have ended. */
void observer_start(struct observer *observer, struct session *session);
void observer_finish(struct observer *observer);

void observer_submitted(struct observer *observer, const struct execution *execution);
void observer_answered(struct observer *observer, const struct cell *cell);

/* At random: reads events, leaves, comes back, or asks for some of the history. */
void observer_acts(struct observer *observer);
