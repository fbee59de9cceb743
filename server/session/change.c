/* Changing a session's settings. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "server/limits/limits.h"
#include "server/session/admission.h"
#include "server/session/standing.h"

bool session_adopt_settings(struct session *session, struct settings *settings, struct error *err)
{
    struct guest *guest = guest_running(session);
    if (guest != NULL && !guest_set_limits(guest, &settings->limits, err))
        return false;

    struct settings old = session->settings;
    session->settings = *settings;
    *settings = old;
    const struct settings *new = &session->settings;
    if (guest != NULL)
        egress_review(&session->guest->egress);
    json_t *env =
        session->phase == SESSION_POOLED && json_object_size(new->env) > 0 ? new->env : NULL;
    if (env != NULL || new->limits.cpus != old.limits.cpus || new->disk_mb != old.disk_mb ||
        !json_equal(new->services, old.services))
        kernels_for_each (kernel, session)
            kernel_configure(kernel, env);
    return true;
}

void session_add_env(struct session *session, json_t *env)
{
    json_object_update(session->settings.env, env);
    kernel_configure(&session->kernel, env);
}

struct patch {
    struct waiter step, *waiter;
    struct session *session;
    char by[BY_BYTES];
    json_t *fields;
    struct settings other; /* The new ones, and once those are in force the old. */
    struct timer retry;
    unsigned tries;
};

static bool check_disk_fits(const struct session *session, const struct settings *settings,
                            struct error *err)
{
    return settings->disk_mb >= session->settings.disk_mb ||
           session->disk.used.bytes <= mb_to_bytes(settings->disk_mb) ||
           fail(err, ERROR_CONFLICT,
                "the session holds %" PRId64
                " MiB, which is more than that `disk_mb`; delete files first",
                session->disk.used.bytes / (int64_t)MIB);
}

/* The back end would let it use the room that was made for its twin. */
static bool check_memory_fits(const struct session *session, const struct settings *settings,
                              struct error *err)
{
    int64_t bytes = 0;
    kernels_for_each (kernel, session)
        bytes += MIN(kernel->bytes, INT64_MAX / KERNELS_MAX);
    return settings->limits.memory_mb >= session->settings.limits.memory_mb ||
           bytes < mb_to_bytes(settings->limits.memory_mb) ||
           sandbox_fail_to_shrink(bytes / (int64_t)MIB, err);
}

static void finish_patch(struct patch *patch, const struct error *err)
{
    patch->waiter->done(patch->waiter, err);
    json_decref(patch->fields);
    settings_drop(&patch->other);
    session_release(patch->session);
    free(patch);
}

static void on_patch_saved(struct waiter *step, const struct error *err)
{
    struct patch *patch = CONTAINER_OF(step, struct patch, step);
    struct error unused;
    if (session_check_open(patch->session, &unused)) {
        if (err == NULL)
            events_publish_text(&patch->session->events, EVENT_SESSION, "changed");
        else if (session_adopt_settings(patch->session, &patch->other, &unused))
            trail_changed(patch->session, BY_SERVER, patch->fields);
        session_start_lifetime(patch->session);
    }
    finish_patch(patch, err);
}

static void on_patch_counted(struct waiter *step, const struct error *unused);

static void on_retry(struct timer *timer)
{
    struct patch *patch = CONTAINER_OF(timer, struct patch, retry);
    settings_drop(&patch->other);
    on_patch_counted(&patch->step, NULL);
}

/*
 * What the last cell freed is still its twin's, until the next twin has been made. Only the back
 * end can tell when that memory is back, which under gVisor is some time after the twin has gone.
 */
static bool may_fit_soon(struct patch *patch, const struct error *err)
{
    enum { TRIES = 100, RETRY_MS = 20 };
    const struct guest *guest = guest_running(patch->session);
    if (err->kind != ERROR_CONFLICT || guest == NULL || guest->twin_mb == 0 ||
        ++patch->tries == TRIES)
        return false;
    timer_start(&patch->retry, RETRY_MS, on_retry);
    return true;
}

static void on_patch_counted(struct waiter *step, const struct error *unused)
{
    struct patch *patch = CONTAINER_OF(step, struct patch, step);
    struct session *session = patch->session;
    struct settings *settings = &patch->other;
    struct error err;
    *settings = settings_copy(&session->settings);
    step->done = on_patch_saved;
    bool allowed = session_check_open(session, &err) &&
                   settings_apply(settings, patch->fields, SETTINGS_PATCH, &err) &&
                   admission_check_change(session, settings, &err) &&
                   check_disk_fits(session, settings, &err) &&
                   check_memory_fits(session, settings, &err);
    if (allowed && session_adopt_settings(session, settings, &err)) {
        trail_changed(session, patch->by, patch->fields);
        standing_store(session, false, step);
    } else if (!allowed || !may_fit_soon(patch, &err)) {
        finish_patch(patch, &err);
    }
}

void session_change(struct session *session, const char *by, json_t *fields, struct waiter *waiter)
{
    struct patch *patch = xcalloc(1, sizeof *patch);
    *patch = (struct patch){ .step.done = on_patch_counted,
                             .waiter = waiter,
                             .session = session_hold(session),
                             .fields = json_incref(fields) };
    snprintf(patch->by, sizeof patch->by, "%s", by);
    if (json_object_get(json_object_get(fields, "limits"), "disk_mb") != NULL)
        disk_count(session, &patch->step);
    else
        on_patch_counted(&patch->step, NULL);
}
