#include "server/session/statistics.h"

#include "base/clock.h"

const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS] = {
    500,    1000,   2500,    5000,    10000,   25000,    50000,    100000,
    250000, 500000, 1000000, 2500000, 5000000, 10000000, 60000000, 600000000,
};

struct statistics statistics;

void statistics_time(struct histogram *histogram, int64_t since_us)
{
    int64_t taken_us = clock_now_us() - since_us;
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && taken_us > histogram_bounds_us[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_us += taken_us;
}

void statistics_execution(const struct execution *execution)
{
    enum execution_kind kind = execution->request.kind;
    statistics_time(&statistics.executions[kind], execution->accepted_us);
    statistics.ends[kind][execution->status]++;
}
