/*
 * The audit trail's database. Everything here blocks, and belongs on LANE_AUDIT, or where that
 * lane has no work.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Each tenant has one of each, with a bound of its own, so a flood displaces only its like. */
enum ledger_share { SHARE_ACTIONS, SHARE_TRAFFIC, SHARE_REFUSALS, SHARE_NARROW, SHARE_COUNT };

extern const char *const ledger_share_names[SHARE_COUNT];

/* No text is NULL. What it does not have is empty. */
struct ledger_row {
    int64_t id; /* Given by the store. They rise, and none is below its time in microseconds. */
    int64_t time_ms, count;
    enum ledger_share share;
    const char *tenant, *session, *by, *action, *outcome;
    const char *detail; /* A JSON object. */
    const char *code_sha256;
};

/* This and the next go in a transaction of STORE_AUDIT, whose commit waits for the disk. */
bool ledger_append(const struct ledger_row *entry, struct error *err);

/* Drops what is too old, and the oldest of a share that is too large, which it records. */
bool ledger_trim(struct error *err);

/* Whether the last server's start was followed by no stop. */
bool ledger_left_open(void);

struct ledger_search {
    const char *tenant, *session, *by, *outcome; /* NULL for any. */
    const char *action;                          /* The same. May be only what precedes the dot. */
    int64_t since_ms, until_ms;

    /* Borrows the entry. Returns false to leave it, and those after it, for later. */
    bool (*take)(struct ledger_search *search, const struct ledger_row *entry);

    int64_t after_id; /* Moves along. */
    bool at_end;
};

/* Looks at only so many, so that a long search can take turns with others. */
bool ledger_search_on(struct ledger_search *search, struct error *err);
