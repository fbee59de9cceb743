/* What the store knows of sessions: those that exist, and why the others ended. */
#pragma once

#include <stdint.h>

#include "base/waiter.h"

enum { RECORD_ID_DIGITS = 32 };

/* The strings are borrowed, or copied where they are kept. */
struct record {
    const char *id, *tenant;
    int64_t time_ms;                 /* Of its creation, or of its end. */
    const char *settings, *standing; /* JSON. NULL if it has ended. */
    const char *reason;              /* Else NULL. */
    int64_t files_until_ms;          /* Links to an ended session's files work until then. */
};

/*
 * All or none, and in the order of the calls. `waiter` is told later: if `durable`, only once they
 * would survive a loss of power, which is otherwise so a moment afterwards.
 */
void records_write(const struct record *records, size_t count, bool durable, struct waiter *waiter);

/* Those that exist, oldest first, and those whose files are still kept. */
bool records_load(bool (*each)(const struct record *record, struct error *err), struct error *err);

/* For the caller to free. NULL unless that tenant had such a session within the last week. */
char *records_end_reason(const char *id, const char *tenant);
