#include "server/session/admission.h"

#include <inttypes.h>

#include "server/limits/limits.h"
#include "server/session/drain.h"
#include "server/session/grants.h"
#include "server/session/packages.h"
#include "server/session/twin.h"

struct totals {
    int64_t live, paused;
    int64_t sessions, memory_mb; /* The tenant's. */
};

static int64_t memory_claimed_mb(const struct settings *settings)
{
    return settings->limits.memory_mb + twin_most_mb(settings);
}

/* What is waiting behind a pause will resume the session without asking again. */
static bool takes_room(const struct session *session)
{
    if (!session->paused || session->guest != NULL)
        return true;
    kernels_for_each (kernel, session)
        if (kernel->queue_length > 0 || !list_empty(&kernel->waiters))
            return true;
    return false;
}

static struct totals add_up(const char *tenant)
{
    struct totals totals = { 0 };
    list_for_each (session, sessions_all(), struct session, node) {
        totals.live += takes_room(session);
        totals.paused += session->paused || session->pausing;
        if (strcmp(session->tenant, tenant) == 0) {
            totals.sessions++;
            totals.memory_mb += takes_room(session) ? memory_claimed_mb(&session->settings) : 0;
        }
    }
    return totals;
}

static bool check_memory_quota(int64_t memory_mb, struct error *err)
{
    return limits.tenant_max_memory_mb == 0 || memory_mb <= limits.tenant_max_memory_mb ||
           fail(err, ERROR_QUOTA,
                "your live sessions' memory limits, with as much again for those that have "
                "`recover_variables`, would add up to %" PRId64 " MiB, and your quota is %" PRId64
                " (tenant_max_memory_mb). Pause or delete a session, or ask for less "
                "`limits.memory_mb`",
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

static bool check_room(int64_t live, struct error *err)
{
    if (live > limits.max_sessions)
        return fail(err, ERROR_SERVER_FULL,
                    "the server would pass its limit of %" PRId64
                    " live sessions (max_sessions); pause or delete one, or try again later",
                    limits.max_sessions);
    return !guest_backend->exhausted() ||
           fail(err, ERROR_SERVER_FULL,
                "the server is low on memory (memory_reserve_mb); try again later");
}

static bool check_live(const struct totals *totals, const struct settings *settings, int64_t count,
                       struct error *err)
{
    if (templates_find(settings->template) == NULL)
        return fail(err, ERROR_CONFLICT,
                    "this server no longer has the session's template, \"%s\". Its files can still "
                    "be read, and a fork can name another `template`",
                    settings->template);
    return check_memory_quota(totals->memory_mb + count * memory_claimed_mb(settings), err) &&
           check_room(totals->live + count, err);
}

static bool check_session_quota(int64_t sessions, struct error *err)
{
    return limits.tenant_max_sessions == 0 || sessions <= limits.tenant_max_sessions ||
           fail(err, ERROR_QUOTA,
                "you would pass your quota of %" PRId64
                " sessions (tenant_max_sessions); delete one",
                limits.tenant_max_sessions);
}

static bool check_paused(int64_t paused, struct error *err)
{
    return paused <= limits.max_paused ||
           fail(err, ERROR_SERVER_FULL,
                "the server has its limit of %" PRId64
                " paused sessions (max_paused); delete one, or try again later",
                limits.max_paused);
}

bool admission_check_server(struct error *err)
{
    return sessions_check_serving(err) && drain_check(err) &&
           check_room(add_up("").live + 1, err) && disk_check_host(err) &&
           (guest_backend->template_is_up == NULL || guest_backend->template_is_up(0) ||
            fail(err, ERROR_UNAVAILABLE, "the default template is starting again"));
}

bool admission_check_create(const char *tenant, const struct settings *settings, int64_t count,
                            bool one_shot, struct error *err)
{
    struct totals totals = add_up(tenant);
    return drain_check(err) && grants_check_tenant(tenant, settings->services, NULL, err) &&
           check_session_quota(totals.sessions + count, err) &&
           (!one_shot || check_kept_files(tenant, err)) &&
           check_live(&totals, settings, count, err) && disk_check_host(err);
}

bool admission_check_paused_create(const char *tenant, int64_t count, struct error *err)
{
    struct totals totals = add_up(tenant);
    return drain_check(err) && check_session_quota(totals.sessions + count, err) &&
           check_paused(totals.paused + count, err) && disk_check_host(err);
}

bool admission_check_change(const struct session *session, const struct settings *settings,
                            struct error *err)
{
    if (!grants_check_tenant(session->tenant, settings->services, session->settings.services, err))
        return false;
    int64_t more_mb = memory_claimed_mb(settings) - memory_claimed_mb(&session->settings);
    return more_mb <= 0 || !takes_room(session) ||
           check_memory_quota(add_up(session->tenant).memory_mb + more_mb, err);
}

bool admission_check_pause(struct error *err)
{
    return check_paused(add_up("").paused + 1, err);
}

bool admission_check_resume(const struct session *session, struct error *err)
{
    if (takes_room(session))
        return true;
    struct totals totals = add_up(session->tenant);
    return check_live(&totals, &session->settings, 1, err) ||
           fail_within(err, "the session cannot be resumed");
}

bool admission_check_execution(const struct kernel *kernel, enum execution_kind kind,
                               struct error *err)
{
    const struct session *session = kernel->session;
    if (!disk_check_session(session, err) || !admission_check_resume(session, err))
        return false;
    if (kind == EXECUTION_PACKAGES)
        return packages_count(session) <= (size_t)limits.max_queued ||
               fail(err, ERROR_QUEUE_FULL,
                    "the session has its limit of %" PRId64
                    " installs waiting (max_queued); wait for one to end",
                    limits.max_queued);
    if (kind == EXECUTION_COMMAND)
        return commands_count(session) < (size_t)limits.max_commands ||
               fail(err, ERROR_QUEUE_FULL,
                    "the session has its limit of %" PRId64
                    " commands running (max_commands); wait for one to end",
                    limits.max_commands);
    return kernel->queue_length + (kernel->running != NULL && !kernel->running->request.unasked) <=
               (size_t)limits.max_queued ||
           fail(err, ERROR_QUEUE_FULL,
                "the session has its limit of %" PRId64
                " cells waiting (max_queued); wait for one to end",
                limits.max_queued);
}
