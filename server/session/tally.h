/*
 * What sessions add up to, for the server and for each tenant, without a walk over all of them.
 *
 * Whoever changes a session holds a reference to it. So only those that have been referred to since
 * they were last at rest are counted again.
 */
#pragma once

#include <stdint.h>

#include "base/list.h"

struct session;
struct settings;

struct tally {
    int64_t sessions;
    int64_t live, paused; /* One that is being paused or resumed is both. */
    int64_t memory_mb;    /* That the live ones may use. */
    int64_t kept_bytes;   /* Of ended ones whose files are kept. */
};

/* A session's part in the sums. */
struct tally_part {
    struct tally counted;
    struct list node; /* Among those to be counted again. */
};

struct tally tally_of_server(void);
struct tally tally_of_tenant(const char *tenant);

/* Whether it counts as live. */
bool tally_takes_room(const struct session *session);

/* With the room for its twin. */
int64_t tally_memory_mb(const struct settings *settings);

/* It may be about to change. Both do nothing to a session that is nobody's. */
void tally_touch(struct session *session);
void tally_forget(struct session *session);
