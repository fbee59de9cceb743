/* Every bound that an operator can set. The flags, /v1/info and the manual follow from the table.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct limits {
    int64_t max_connections, max_header_bytes, max_json_bytes, max_json_depth, max_json_values;
    double header_timeout_s, body_timeout_s;

    int64_t pool, max_sessions, tenant_max_sessions, tenant_max_memory_mb;
    int64_t max_narrow_keys;
    double max_key_lifetime_s;
    int64_t max_env_entries, max_env_bytes, max_metadata_keys, max_metadata_bytes;
    double idle_timeout_s, max_idle_timeout_s;

    int64_t max_paused, max_fork_count, max_rollback_mb;
    double retention_s, save_timeout_s, drain_s;

    int64_t memory_mb, max_memory_mb, processes, max_processes, disk_mb, max_disk_mb;
    int64_t max_files, max_shm_mb;
    double cpus, max_cpus;

    double timeout_s, max_timeout_s, grace_s;
    int64_t max_code_bytes, max_queued, output_chars, max_output_chars, kept_output_bytes;
    int64_t max_displays, max_display_bytes, max_cell_display_bytes, max_artifacts;

    int64_t max_kernels, max_commands, max_history_entries, max_history_bytes, max_event_bytes;
    double heartbeat_s;

    int64_t max_path_bytes, max_path_depth, max_archive_entries, max_document_bytes;
    double link_lifetime_s;
    int64_t max_watchers, max_watched_folders, max_watch_events_per_s, max_signature_tries_per_s;

    int64_t max_session_egress, max_egress, max_egress_mb;

    double audit_retention_s;
    int64_t max_audit_bytes;

    double install_timeout_s;
    int64_t package_cache_mb;

    int64_t min_free_disk_mb, memory_reserve_mb, max_buffered_bytes;
};

/* Set while the options are read, and constant afterwards. */
extern struct limits limits;

/* The least that a session can work with. */
enum { LEAST_MEMORY_MB = 32, LEAST_PROCESSES = 4 };
#define LEAST_CPUS 0.05
#define LEAST_SECONDS 0.001

struct limit {
    const char *name; /* As in /v1/info. The flag has dashes. */
    size_t offset;
    bool whole;
    double initial, least, most;
    const char *help;
};

/* Ends with an entry that has no name. */
extern const struct limit limit_table[];

void limits_init(void);
const struct limit *limit_find(const char *name);
double limit_value(const struct limit *limit);

/* A number; one of bytes may end in K, M or G. */
bool limit_set(const struct limit *limit, const char *text, struct error *err);

/* After the last limit_set: brings each default that was not set under its ceiling. */
bool limits_finish(struct error *err);

static inline int64_t seconds_to_ms(double seconds)
{
    return (int64_t)(seconds * 1000 + 0.5);
}

static inline int64_t mb_to_bytes(int64_t mb)
{
    return mb * (int64_t)MIB;
}
