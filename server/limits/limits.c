#include "server/limits/limits.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sandbox/protocol.h"

struct limits limits;

#define LIMIT(field)                                                                               \
#field, offsetof(struct limits, field), _Generic(limits.field, int64_t : true, default : false)

#define K 1024.0
#define M (K * K)
#define DAY 86400.0
#define MANY 1e9

// clang-format off
const struct limit limit_table[] = {
    { LIMIT(max_connections),        4096,    1,   1e6,      "open connections; more wait their turn" },
    { LIMIT(max_header_bytes),       32 * K,  K,   M,        "a request's line and headers" },
    { LIMIT(header_timeout_s),       10,      0.1, DAY,      "to send the headers" },
    { LIMIT(body_timeout_s),         60,      1,   DAY,      "without progress in an upload or a download" },
    { LIMIT(max_json_bytes),         16 * M,  64,  128 * M,  "a JSON body" },
    { LIMIT(max_json_depth),         64,      3,   256,      "nesting in a JSON body" },
    { LIMIT(max_json_values),        100000,  16,  MANY,     "values in a JSON body" },

    { LIMIT(pool),                   4,       0,   1000,     "sandboxes kept ready" },
    { LIMIT(max_sessions),           256,     1,   1e6,      "live sessions on this server" },
    { LIMIT(tenant_max_sessions),    0,       0,   1e6,      "sessions of one tenant, paused ones too; 0 is no quota" },
    { LIMIT(tenant_max_memory_mb),   0,       0,   MANY,     "the sum of one tenant's live memory limits, with room for rollback; 0 is no quota" },
    { LIMIT(max_narrow_keys),        10000,   0,   1e5,      "narrow keys of one tenant" },
    { LIMIT(max_key_lifetime_s),     30 * DAY, 1,  3650 * DAY, "the ceiling of a narrow key's `expires_in_s`" },
    { LIMIT(idle_timeout_s),         900,     LEAST_SECONDS, 3650 * DAY, "default time until an unused session is paused" },
    { LIMIT(max_idle_timeout_s),     7 * DAY, LEAST_SECONDS, 3650 * DAY, "its ceiling" },
    { LIMIT(max_env_entries),        256,     0,   1e5,      "variables in `env`" },
    { LIMIT(max_env_bytes),          256 * K, 0,   M,        "names and values in `env`" },
    { LIMIT(max_metadata_keys),      64,      0,   1e5,      "keys in `metadata`" },
    { LIMIT(max_metadata_bytes),     64 * K,  0,   M,        "keys and values in `metadata`" },

    { LIMIT(max_paused),             10000,   0,   1e7,      "paused sessions; beyond that, idle ones stay live" },
    { LIMIT(retention_s),            7 * DAY, LEAST_SECONDS, 3650 * DAY, "until an unused paused session is deleted" },
    { LIMIT(max_fork_count),         32,      1,   1000,     "sessions made by one fork" },
    { LIMIT(max_rollback_mb),        4096,    0,   MANY,     "the most that a kernel may hold and still be rolled back" },
    { LIMIT(save_timeout_s),         120,     0.1, DAY,      "to save a session's variables, or to restore them" },
    { LIMIT(drain_s),                10,      0,   DAY,      "that running cells get to finish when the server stops" },

    { LIMIT(memory_mb),              2048,    LEAST_MEMORY_MB, MANY, "a session's default memory" },
    { LIMIT(max_memory_mb),          16384,   LEAST_MEMORY_MB, MANY, "its ceiling" },
    { LIMIT(cpus),                   2,       LEAST_CPUS, 4096,      "a session's default share of processors" },
    { LIMIT(max_cpus),               16,      LEAST_CPUS, 4096,      "its ceiling" },
    { LIMIT(processes),              256,     LEAST_PROCESSES, 4e6,  "a session's default for processes and threads" },
    { LIMIT(max_processes),          4096,    LEAST_PROCESSES, 4e6,  "its ceiling" },
    { LIMIT(disk_mb),                10240,   1,   MANY,     "a session's default for its workspace, /tmp and packages" },
    { LIMIT(max_disk_mb),            102400,  1,   MANY,     "its ceiling" },
    { LIMIT(max_files),              500000,  1,   MANY,     "files and folders in a session" },
    { LIMIT(max_shm_mb),             512,     1,   MANY,     "/dev/shm, which also gets at most half the memory" },

    { LIMIT(timeout_s),              60,      LEAST_SECONDS, 365 * DAY, "a cell's default time" },
    { LIMIT(max_timeout_s),          DAY,     LEAST_SECONDS, 365 * DAY, "its ceiling" },
    { LIMIT(grace_s),                1,       0.5, 3600,     "between interrupting a cell and killing it" },
    { LIMIT(max_code_bytes),         8 * M,   1,   64 * M,   "a cell's code" },
    { LIMIT(max_queued),             128,     0,   1e5,      "cells waiting in one session" },
    { LIMIT(max_kernels),            16,      1,   64,       "kernels in one session" },
    { LIMIT(max_commands),           64,      0,   1024,     "commands running in one session" },
    { LIMIT(output_chars),           10000,   1,   1e8,      "the default `max_output_chars`" },
    { LIMIT(max_output_chars),       1e7,     1,   1e8,      "its ceiling" },
    { LIMIT(kept_output_bytes),      512 * K, K,   64 * M,   "kept of each end of a stream, at the least" },
    { LIMIT(max_displays),           1000,    0,   1e4,      "rich outputs of one cell" },
    { LIMIT(max_display_bytes),      16 * M,  K,   DISPLAY_MAX_BYTES, "one rich output" },
    { LIMIT(max_cell_display_bytes), 64 * M,  K,   K * M,    "all rich outputs of one cell" },
    { LIMIT(max_artifacts),          1000,    0,   ARTIFACTS_MAX,     "artifacts listed for one cell" },

    { LIMIT(max_history_entries),    10000,   1,   MANY,     "executions in a session's history; the oldest go first" },
    { LIMIT(max_history_bytes),      256 * M, K,   M * M,    "their code and output" },
    { LIMIT(max_event_bytes),        4 * M,   4 * K, K * M,  "how far a stream's reader may fall behind" },
    { LIMIT(heartbeat_s),            15,      0.1, DAY,      "between heartbeats in a stream" },

    { LIMIT(max_path_bytes),         4095,    1,   PATH_MAX_BYTES,    "a file's path" },
    { LIMIT(max_path_depth),         128,     1,   PATH_MAX_DEPTH,    "parts in a file's path" },
    { LIMIT(max_archive_entries),    200000,  1,   MANY,              "files, folders and links in an uploaded archive" },
    { LIMIT(max_document_bytes),     64 * M,  K,   K * M,             "a session's stored notebook" },
    { LIMIT(link_lifetime_s),        3600,    1,   365 * DAY,         "how long an artifact's link works" },
    { LIMIT(max_watchers),           128,     0,   1000,              "watchers of folders in one session" },
    { LIMIT(max_watched_folders),    8192,    1,   MANY,              "folders that they cover between them" },
    { LIMIT(max_watch_events_per_s), 250000,  1,   MANY,              "changes that they may be told of in a second" },
    { LIMIT(max_signature_tries_per_s), 50000, 1,  MANY,              "sandboxes' tokens tried on E2B's signed URLs in a second" },

    { LIMIT(max_session_egress),     64,      1,   100,      "connections out of one session" },
    { LIMIT(max_egress),             2048,    1,   1e6,      "connections out of all sessions" },
    { LIMIT(max_egress_mb),          20480,   1,   MANY,     "a session's traffic, both ways, in its whole life" },

    { LIMIT(audit_retention_s),      90 * DAY, 1,  3650 * DAY, "how long the audit trail keeps a record" },
    { LIMIT(max_audit_bytes),        128 * M, 16 * K, M * M, "each of a tenant's four shares of it; the oldest go first" },

    { LIMIT(install_timeout_s),      600,     LEAST_SECONDS, 365 * DAY, "an install's default time" },
    { LIMIT(package_cache_mb),       4096,    0,   MANY,     "downloaded packages that are kept, for all tenants" },

    { LIMIT(min_free_disk_mb),       1024,    0,   MANY,     "free disk below which sessions may not write" },
    { LIMIT(memory_reserve_mb),      1024,    0,   MANY,     "memory that sessions together must leave; at most half" },
    { LIMIT(max_buffered_bytes),     512 * M, M,   M * M,    "large requests and replies held in memory at once" },
    { 0 },
};
// clang-format on

static bool given[LENGTH(limit_table)];

static void store(const struct limit *limit, double value)
{
    void *field = (char *)&limits + limit->offset;
    if (limit->whole)
        *(int64_t *)field = (int64_t)value;
    else
        *(double *)field = value;
}

double limit_value(const struct limit *limit)
{
    const void *field = (const char *)&limits + limit->offset;
    return limit->whole ? (double)*(const int64_t *)field : *(const double *)field;
}

void limits_init(void)
{
    memset(given, 0, sizeof given);
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        store(limit, limit->initial);
}

const struct limit *limit_find(const char *name)
{
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        if (strcmp(limit->name, name) == 0)
            return limit;
    return NULL;
}

bool limit_set(const struct limit *limit, const char *text, struct error *err)
{
    static const char units[] = "KMG";
    char *end;
    double value = strtod(text, &end);
    const char *unit = end != text && *end != '\0' ? strchr(units, *end) : NULL;
    bool is_bytes = strstr(limit->name, "_bytes") != NULL;
    if (unit != NULL && is_bytes) {
        value = ldexp(value, 10 * (int)(unit - units + 1));
        end++;
    }
    if (end == text || *end != '\0' || !(value >= limit->least && value <= limit->most) ||
        (limit->whole && value != floor(value)))
        return fail(err, ERROR_INVALID_REQUEST,
                    "must be a%s number from %.15g to %.15g, not \"%s\"%s",
                    limit->whole ? " whole" : "", limit->least, limit->most, text,
                    is_bytes ? "; it may end in K, M or G" : "");
    store(limit, value);
    given[limit - limit_table] = true;
    return true;
}

bool limits_finish(struct error *err)
{
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++) {
        OWNED_STRING name = xasprintf("max_%s", limit->name);
        const struct limit *ceiling = limit_find(name);
        if (ceiling == NULL || limit_value(limit) <= limit_value(ceiling))
            continue;
        if (given[limit - limit_table])
            return fail(err, ERROR_INVALID_REQUEST, "%s is %.15g, but its ceiling %s is %.15g",
                        limit->name, limit_value(limit), name, limit_value(ceiling));
        store(limit, limit_value(ceiling));
    }
    return true;
}
