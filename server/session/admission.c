#include "server/session/admission.h"

#include <inttypes.h>

#include "server/limits.h"

struct totals {
    int64_t all_sessions;
    int64_t sessions, memory_mb; /* The tenant's. */
};

static struct totals add_up(const char *tenant)
{
    struct totals totals = { 0 };
    list_for_each (session, sessions_all(), struct session, node) {
        totals.all_sessions++;
        if (strcmp(session->tenant, tenant) == 0) {
            totals.sessions++;
            totals.memory_mb += session->settings.limits.memory_mb;
        }
    }
    return totals;
}

static bool check_memory_quota(int64_t memory_mb, struct error *err)
{
    return limits.tenant_max_memory_mb == 0 || memory_mb <= limits.tenant_max_memory_mb ||
           fail(err, ERROR_QUOTA,
                "your sessions' memory limits would add up to %" PRId64
                " MiB, and your quota is %" PRId64
                " (tenant_max_memory_mb). Delete a session, or ask for less `limits.memory_mb`",
                memory_mb, limits.tenant_max_memory_mb);
}

/* They no longer count as sessions, so their files need a bound of their own. */
static bool check_kept_files(const char *tenant, struct error *err)
{
    int64_t bytes = 0;
    list_for_each (session, sessions_kept(), struct session, node)
        if (strcmp(session->tenant, tenant) == 0)
            bytes += session->disk.used.bytes + (int64_t)(session->history_bytes + 16 * KIB);
    return bytes <= mb_to_bytes(limits.disk_mb) ||
           fail(err, ERROR_QUOTA,
                "what is kept of your earlier single cells takes more than %" PRId64
                " MiB (disk_mb); delete their sessions, or wait until they expire",
                limits.disk_mb);
}

bool admission_check_create(const char *tenant, const struct settings *settings, bool one_shot,
                            struct error *err)
{
    struct totals totals = add_up(tenant);
    if (limits.tenant_max_sessions > 0 && totals.sessions >= limits.tenant_max_sessions)
        return fail(err, ERROR_QUOTA,
                    "you have your quota of %" PRId64 " sessions (tenant_max_sessions); delete one",
                    limits.tenant_max_sessions);
    if (!check_memory_quota(totals.memory_mb + settings->limits.memory_mb, err) ||
        (one_shot && !check_kept_files(tenant, err)))
        return false;
    if (totals.all_sessions >= limits.max_sessions)
        return fail(err, ERROR_SERVER_FULL,
                    "the server has its limit of %" PRId64
                    " sessions (max_sessions); delete one, or try again later",
                    limits.max_sessions);
    if (guest_backend->exhausted())
        return fail(err, ERROR_SERVER_FULL,
                    "the server is low on memory (memory_reserve_mb); try again later");
    return disk_check_host(err);
}

bool admission_check_change(const struct session *session, const struct settings *settings,
                            struct error *err)
{
    int64_t more_mb = settings->limits.memory_mb - session->settings.limits.memory_mb;
    return more_mb <= 0 || check_memory_quota(add_up(session->tenant).memory_mb + more_mb, err);
}

bool admission_check_execution(const struct session *session, enum execution_kind kind,
                               struct error *err)
{
    const struct kernel *kernel = &session->kernel;
    if (!disk_check_session(session, err))
        return false;
    if (kind == EXECUTION_COMMAND)
        return commands_count(session) < (size_t)limits.max_commands ||
               fail(err, ERROR_QUEUE_FULL,
                    "the session has its limit of %" PRId64
                    " commands running (max_commands); wait for one to end",
                    limits.max_commands);
    return kernel->queue_length + (kernel->running != NULL) <= (size_t)limits.max_queued ||
           fail(err, ERROR_QUEUE_FULL,
                "the session has its limit of %" PRId64
                " cells waiting (max_queued); wait for one to end",
                limits.max_queued);
}
