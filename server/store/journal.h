/*
 * Sessions' histories, in a database of their own so that a large one delays no create.
 * Everything here blocks, and belongs on LANE_HISTORY.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct journal_entry {
    const char *session, *id;
    int64_t serial;
    struct slice body;
};

/* Then drops the session's oldest until it is within the limits. */
bool journal_append(const struct journal_entry *entry, struct error *err);

/* What is to stand for an execution if the server dies before appending it. */
bool journal_provide(const struct journal_entry *entry, struct error *err);
bool journal_withdraw(const char *id, struct error *err);

/* At a start, before the lane has work: appends those that were left. */
bool journal_recover(struct error *err);

/* The entry is borrowed. Returns false to hear of no more. */
typedef bool journal_visitor(const struct journal_entry *entry, void *context);

bool journal_find(const char *session, const char *id, journal_visitor *visit, void *context,
                  struct error *err);
bool journal_read(const char *session, int64_t after_serial, journal_visitor *visit, void *context,
                  struct error *err);

/* How many of its entries have been dropped. */
int64_t journal_dropped(const char *session);

bool journal_forget(const char *session, struct error *err);
