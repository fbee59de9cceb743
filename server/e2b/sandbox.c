#include "server/e2b/sandbox.h"

#include <sys/param.h>

#include "base/clock.h"
#include "server/limits/limits.h"

#define PROTOCOL "e2b"

/* Stored, so a key is never renamed, and any may be missing. */
struct notes sandbox_notes(const struct session *session)
{
    const json_t *stored = lease_notes(session, PROTOCOL);
    return (struct notes){
        .template = json_string_value(json_object_get(stored, "template")),
        .snapshot = json_string_value(json_object_get(stored, "snapshot")),
        .timeout_s = json_integer_value(json_object_get(stored, "timeout_s")),
        .auto_resume = json_is_true(json_object_get(stored, "auto_resume")),
    };
}

void sandbox_annotate(struct session *session, const struct notes *notes)
{
    // clang-format off
    json_t *stored = json_pack("{s:s, s:s*, s:I, s:b}",
        "template", notes->template,
        "snapshot", notes->snapshot,
        "timeout_s", (json_int_t)notes->timeout_s,
        "auto_resume", notes->auto_resume);
    // clang-format on
    lease_annotate(session, PROTOCOL, stored, NULL);
}

bool sandbox_is(const struct session *session)
{
    struct notes notes = sandbox_notes(session);
    return session->phase == SESSION_OPEN && notes.template != NULL && notes.snapshot == NULL;
}

bool sandbox_is_paused(const struct session *sandbox)
{
    return sandbox->paused && sandbox->lease.until_ms == 0;
}

static struct session *not_found(struct error *err)
{
    error_set(err, ERROR_SESSION_NOT_FOUND, "no sandbox has that id; it may have timed out");
    return NULL;
}

struct session *sandbox_find(const char *tenant, const char *id, struct error *err)
{
    struct session *session = session_find(tenant, id, err);
    if (session == NULL && err->kind != ERROR_SESSION_NOT_FOUND)
        return NULL;
    return session != NULL && sandbox_is(session) ? session : not_found(err);
}

struct session *sandbox_find_any(const char *id, struct error *err)
{
    struct session *session = session_find_files(id, err);
    if (session == NULL && err->kind == ERROR_UNAVAILABLE)
        return NULL;
    return session != NULL && sandbox_is(session) ? session : not_found(err);
}

int64_t sandbox_deadline_ms(int64_t timeout_s)
{
    return clock_wall_ms() + MIN(timeout_s * 1000, seconds_to_ms(limits.max_idle_timeout_s));
}

void sandbox_renew(struct session *sandbox, int64_t timeout_s, struct waiter *waiter)
{
    lease_set(sandbox, sandbox_deadline_ms(timeout_s), sandbox->lease.expiry, waiter);
}

bool sandbox_wake(struct session *sandbox, struct error *err)
{
    struct notes notes = sandbox_notes(sandbox);
    if (!notes.auto_resume)
        return (!sandbox_is_paused(sandbox) && sandbox->pauses == 0) ||
               fail(err, ERROR_SESSION_NOT_FOUND, "it is paused; connect to resume it");

    /* A cell that waited behind the pause has resumed it too, but with no timeout. */
    if (sandbox->lease.until_ms > 0)
        return true;
    if (!session_resume(sandbox, err))
        return false;
    sandbox_renew(sandbox, MAX(notes.timeout_s, SANDBOX_DEFAULT_TIMEOUT_S), NULL);
    return true;
}
