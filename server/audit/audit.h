/*
 * The audit trail: who did what. Records gather in memory, and a worker writes them once a second.
 * Main thread only.
 */
#pragma once

#include "base/list.h"
#include "server/json/fields.h"
#include "server/store/keys.h"
#include "server/store/ledger.h"

/* Who acted, if it was not a key, for which its id stands. */
#define BY_SERVER "server"
#define BY_SANDBOX "sandbox"
#define BY_OPERATOR "operator" /* At the command line. */
#define BY_LINK "link"
#define BY_TOKEN "token" /* One of E2B's, for a sandbox. */
#define BY_ANONYMOUS "anonymous"

enum { BY_BYTES = KEY_ID_DIGITS + 1 }; /* For a copy of any. */

/* All is borrowed but `detail`. */
struct deed {
    const char *action; /* As docs/audit.md lists them. */
    const char *by;
    const char *tenant, *session; /* Or NULL. */
    const struct error *err;      /* NULL unless it was refused. Only its kind is kept. */
    const char *outcome;          /* Or NULL, for "ok" or the code of `err`. */
    struct slice code;            /* Optional. Only its hash is kept. */

    /* A small object, or NULL. Never code, a secret, a variable's value or a query string. */
    json_t *detail;
    const char *detail_text; /* In its place, where speed matters. */
};

/* Nothing is recorded outside these. The second waits until all has been written. */
void audit_start(void);
void audit_stop(void);

/* Never blocks, and never fails. */
void audit_record(const struct deed *deed);

/* For a process that is no server. Blocks, and logs a failure. */
void audit_record_now(const struct deed *deed);

/* Records the failure of a request if it is for want of a right or because of a limit. */
void audit_refusal(const struct deed *deed);

/* How many it has been told of, recorded or not. */
extern uint64_t audit_refusal_counts[ERROR_KIND_COUNT];

bool audit_is_key(const char *by);

struct audit_read {
    struct ledger_search search; /* Its `take` is called on a worker. */
    void (*done)(struct audit_read *read, const struct error *err);
    struct list node;
};

/* One step of the search, which sees all that has been recorded. `done` is called later. */
void audit_read(struct audit_read *read);
