/* What the core has done since the server started, for /metrics. Main thread only. */
#pragma once

#include "sandbox/template.h"
#include "server/session/execution.h"

enum { HISTOGRAM_BOUNDS = 16 };

extern const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* Each time is in one, by the first bound that holds. */
    int64_t sum_us;
};

struct statistics {
    uint64_t pool_hits[TEMPLATES_MAX], pool_misses[TEMPLATES_MAX];
    struct histogram creates;
    struct histogram executions[EXECUTION_KIND_COUNT];
    uint64_t ends[EXECUTION_KIND_COUNT][STATUS_COUNT];
    uint64_t fates[FATE_COUNT];
    uint64_t sandbox_stops;
};

extern struct statistics statistics;

/* Adds the time from then until now. */
void statistics_time(struct histogram *histogram, int64_t since_us);

/* For a client's, once it has its verdict. */
void statistics_execution(const struct execution *execution);
