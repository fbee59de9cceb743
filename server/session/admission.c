#include "server/session/admission.h"

#include <inttypes.h>

#include "server/limits/limits.h"
#include "server/session/drain.h"
#include "server/session/grants.h"
#include "server/session/packages.h"
#include "server/session/pool.h"
#include "server/session/tally.h"

static bool check_memory_quota(const char *tenant, int64_t more_mb, struct error *err)
{
    int64_t memory_mb = tally_of_tenant(tenant).memory_mb + more_mb;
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
    return tally_of_tenant(tenant).kept_bytes <= mb_to_bytes(limits.disk_mb) ||
           fail(err, ERROR_QUOTA,
                "what is kept of your earlier single cells takes more than %" PRId64
                " MiB (disk_mb); delete their sessions, or wait until they expire",
                limits.disk_mb);
}

static bool check_room(int64_t more, struct error *err)
{
    if (tally_of_server().live + more > limits.max_sessions)
        return fail(err, ERROR_SERVER_FULL,
                    "the server would pass its limit of %" PRId64
                    " live sessions (max_sessions); pause or delete one, or try again later",
                    limits.max_sessions);
    return !templates_backend(templates.of)->exhausted() ||
           fail(err, ERROR_SERVER_FULL,
                "the server is low on memory (memory_reserve_mb); try again later");
}

static bool check_live(const char *tenant, const struct settings *settings, int64_t count,
                       struct error *err)
{
    if (templates_find(settings->template) == NULL)
        return fail(err, ERROR_CONFLICT,
                    "this server no longer has the session's template, \"%s\". Its files can still "
                    "be read, and a fork can name another `template`",
                    settings->template);
    return templates_check_usable(templates_find(settings->template), err) &&
           check_memory_quota(tenant, count * tally_memory_mb(settings), err) &&
           check_room(count, err);
}

static bool check_session_quota(const char *tenant, int64_t more, struct error *err)
{
    return limits.tenant_max_sessions == 0 ||
           tally_of_tenant(tenant).sessions + more <= limits.tenant_max_sessions ||
           fail(err, ERROR_QUOTA,
                "you would pass your quota of %" PRId64
                " sessions (tenant_max_sessions); delete one",
                limits.tenant_max_sessions);
}

static bool check_paused(int64_t more, struct error *err)
{
    return tally_of_server().paused + more <= limits.max_paused ||
           fail(err, ERROR_SERVER_FULL,
                "the server has its limit of %" PRId64
                " paused sessions (max_paused); delete one, or try again later",
                limits.max_paused);
}

bool admission_check_server(struct error *err)
{
    const struct backend *backend = templates_backend(templates.of);
    return sessions_check_serving(err) && drain_check(err) &&
           templates_check_usable(templates.of, err) && check_room(1, err) &&
           disk_check_host(err) &&
           (backend->template_is_up == NULL || backend->template_is_up(0) ||
            fail(err, ERROR_UNAVAILABLE, "the default template is starting again")) &&
           (pool_can_start(templates.of) ||
            fail(err, ERROR_UNAVAILABLE,
                 "the default template's sandboxes do not start; the server's log says why"));
}

bool admission_check_create(const char *tenant, const struct settings *settings, int64_t count,
                            bool one_shot, struct error *err)
{
    return drain_check(err) && grants_check_tenant(tenant, settings->services, NULL, err) &&
           check_session_quota(tenant, count, err) &&
           (!one_shot || check_kept_files(tenant, err)) &&
           check_live(tenant, settings, count, err) && disk_check_host(err);
}

bool admission_check_paused_create(const char *tenant, int64_t count, struct error *err)
{
    return drain_check(err) && check_session_quota(tenant, count, err) &&
           check_paused(count, err) && disk_check_host(err);
}

bool admission_check_change(const struct session *session, const struct settings *settings,
                            struct error *err)
{
    if (!grants_check_tenant(session->tenant, settings->services, session->settings.services, err))
        return false;
    int64_t more_mb = tally_memory_mb(settings) - tally_memory_mb(&session->settings);
    return more_mb <= 0 || !tally_takes_room(session) ||
           check_memory_quota(session->tenant, more_mb, err);
}

bool admission_check_pause(struct error *err)
{
    return check_paused(1, err);
}

bool admission_check_resume(const struct session *session, struct error *err)
{
    if (tally_takes_room(session))
        return true;
    return check_live(session->tenant, &session->settings, 1, err) ||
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
