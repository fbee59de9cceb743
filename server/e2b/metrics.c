/* A sandbox's use of its limits. No series is kept, so the answer is one reading, taken now. */
#include <math.h>

#include "base/clock.h"
#include "server/e2b/control.h"
#include "server/limits/limits.h"

/* The use of processors is a rate, so it has to be watched for a while. */
enum { WATCH_MS = 100 };

struct reading {
    struct request *request;
    struct session *sandbox;
    int64_t unix_s, started_us, cpu_mark_us;
    struct waiter counted;
    struct timer watch;
};

static void on_watched(struct timer *timer)
{
    struct reading *reading = CONTAINER_OF(timer, struct reading, watch);
    const struct settings *settings = &reading->sandbox->settings;
    struct sandbox_usage usage = guest_usage(reading->sandbox);
    double share = (double)(usage.cpu_us - reading->cpu_mark_us) /
                   (double)(clock_now_us() - reading->started_us) / settings->limits.cpus;
    // clang-format off
    reply_json(reading->request, 200, json_pack("[{s:o, s:I, s:i, s:f, s:I, s:I, s:i, s:I, s:I}]",
        "timestamp", fields_time(reading->unix_s * 1000),
        "timestampUnix", (json_int_t)reading->unix_s,
        "cpuCount", (int)ceil(settings->limits.cpus),
        "cpuUsedPct", round(fmin(fmax(share, 0), 1) * 1000) / 10,
        "memUsed", (json_int_t)usage.memory_bytes,
        "memTotal", (json_int_t)mb_to_bytes(settings->limits.memory_mb),
        "memCache", 0,
        "diskUsed", (json_int_t)reading->sandbox->disk.used.bytes,
        "diskTotal", (json_int_t)mb_to_bytes(settings->disk_mb)));
    // clang-format on
    session_unref(reading->sandbox);
    free(reading);
}

static void on_counted(struct waiter *waiter, const struct error *unused)
{
    struct reading *reading = CONTAINER_OF(waiter, struct reading, counted);
    reading->started_us = clock_now_us();
    reading->cpu_mark_us = guest_usage(reading->sandbox).cpu_us;
    timer_start(&reading->watch, WATCH_MS, on_watched);
}

void metrics_of_sandbox(struct request *request, struct session *sandbox)
{
    struct error err;
    int64_t now_s = clock_wall_ms() / 1000;
    int64_t start_s = 0;
    int64_t end_s = now_s;
    if (!parameter_whole(request, "start", 0, INT64_MAX, &start_s, &err) ||
        !parameter_whole(request, "end", 0, INT64_MAX, &end_s, &err)) {
        reply_error(request, &err);
        return;
    }

    /* A client's "until now" may have been rounded down to the second before ours. */
    int64_t unix_s = end_s == now_s - 1 ? end_s : now_s;
    if (sandbox_is_paused(sandbox) || unix_s < start_s || unix_s > end_s) {
        reply_json(request, 200, json_array());
        return;
    }
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading =
        (struct reading){ request, session_ref(sandbox), unix_s, .counted.done = on_counted };
    disk_refresh(sandbox, &reading->counted);
}
