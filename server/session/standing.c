#include "server/session/standing.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/workspace/workspace.h"

/* These two are stored, so a key is never renamed, and any may be missing. */

static json_t *describe_kernel(const struct kernel *kernel)
{
    const struct saves *saves = &kernel->saves;
    // clang-format off
    json_t *save = !saves->exists ? json_null() : json_pack("{s:I, s:I, s:b, s:o}",
        "number", (json_int_t)saves->number,
        "bytes", (json_int_t)saves->bytes,
        "outdated", kernel->recovery.cells_since_save > 0,
        "lost", recovery_list_names(saves->lost));
    return json_pack("{s:s, s:i, s:o*, s:i, s:o, s:o}",
        "id", kernel->id,
        "language", (int)kernel->language,
        "cwd", kernel->cwd != NULL ? fields_repaired_text(kernel->cwd) : NULL,
        "fate", (int)kernel->recovery.fate,
        "lost", recovery_list_names(kernel->recovery.lost),
        "save", save);
    // clang-format on
}

/* The main kernel's keys stand among the session's own. */
static json_t *describe(const struct session *session)
{
    json_t *others = json_array();
    kernels_for_each (kernel, session)
        if (kernel != &session->kernel && kernel->id[0] != '\0')
            json_array_append_new(others, describe_kernel(kernel));
    // clang-format off
    json_t *standing = json_pack("{s:I, s:I, s:s, s:s, s:b, s:b, s:I, s:i, s:I, s:O, s:o}",
        "serial", (json_int_t)session->serial,
        "last_used_ms", (json_int_t)session->last_used_ms,
        "parent_id", session->parent_id,
        "fork_id", session->fork_id,
        "paused", session->paused,
        "paused_by_user", session->paused_by_user,
        "lease_until_ms", (json_int_t)(session->paused_by_user ? 0 : session->lease.until_ms),
        "lease_expiry", (int)session->lease.expiry,
        "retention_s", (json_int_t)session->lease.retention_s,
        "notes", session->lease.notes,
        "kernels", others);
    // clang-format on
    json_object_set_new(standing, "egress_bytes", json_integer(session->egress_bytes));
    json_object_update_new(standing, describe_kernel(&session->kernel));
    return standing;
}

static void copy_id(char *id, const json_t *stored)
{
    snprintf(id, SESSION_ID_DIGITS + 1, "%s",
             json_is_string(stored) ? json_string_value(stored) : "");
}

static bool read_kernel(struct kernel *kernel, const json_t *stored)
{
    const json_t *save = json_object_get(stored, "save");
    const char *cwd = json_string_value(json_object_get(stored, "cwd"));
    json_int_t fate = json_integer_value(json_object_get(stored, "fate"));
    json_int_t language = json_integer_value(json_object_get(stored, "language"));
    if (fate < 0 || fate >= FATE_COUNT || language < 0 || language >= LANGUAGE_COUNT)
        return false;
    kernel->language = (enum language)language;
    kernel->cwd = cwd != NULL ? xstrdup(cwd) : NULL;
    kernel->recovery.fate = (enum fate)fate;
    kernel->recovery.cells_since_save = json_is_true(json_object_get(save, "outdated"));
    recovery_add_names(kernel->recovery.lost, json_object_get(stored, "lost"));

    struct saves *saves = &kernel->saves;
    struct saves_shared *shared = &kernel->session->saves;
    saves->exists = json_is_object(save);
    saves->number = json_integer_value(json_object_get(save, "number"));
    saves->bytes = json_integer_value(json_object_get(save, "bytes"));
    recovery_add_names(saves->lost, json_object_get(save, "lost"));
    shared->last_number = MAX(shared->last_number, saves->number);
    return true;
}

static bool read_kernels(struct session *session, const json_t *standing)
{
    const json_t *others = json_object_get(standing, "kernels");
    bool ok = read_kernel(&session->kernel, standing) && json_array_size(others) < KERNELS_MAX;
    for (size_t i = 0; ok && i < json_array_size(others); i++) {
        struct kernel *kernel = kernels_extend(session);
        copy_id(kernel->id, json_object_get(json_array_get(others, i), "id"));
        ok = read_kernel(kernel, json_array_get(others, i));
    }
    return ok;
}

static void read_lease(struct lease *lease, const json_t *standing)
{
    lease->until_ms = json_integer_value(json_object_get(standing, "lease_until_ms"));
    lease->expiry = (enum expiry)json_integer_value(json_object_get(standing, "lease_expiry"));
    lease->retention_s = json_integer_value(json_object_get(standing, "retention_s"));
    json_object_update(lease->notes, json_object_get(standing, "notes"));
}

bool standing_load(struct session *session, const struct record *record, struct error *err)
{
    OWNED_JSON settings = json_loads(record->settings, 0, NULL);
    OWNED_JSON standing = json_loads(record->standing, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(settings) || !json_is_object(standing) || !read_kernels(session, standing))
        return fail(err, ERROR_INTERNAL, "its record is damaged");
    if (!settings_apply(&session->settings, settings, SETTINGS_STORED, err))
        return false;

    if (json_is_integer(json_object_get(standing, "serial")))
        session->serial = json_integer_value(json_object_get(standing, "serial"));
    copy_id(session->parent_id, json_object_get(standing, "parent_id"));
    copy_id(session->fork_id, json_object_get(standing, "fork_id"));
    read_lease(&session->lease, standing);
    session->egress_bytes = json_integer_value(json_object_get(standing, "egress_bytes"));
    session->recorded = session->paused = true;
    session->paused_by_user = json_is_true(json_object_get(standing, "paused_by_user"));
    if (json_is_true(json_object_get(standing, "paused"))) {
        session->last_used_ms = session->stored_use_ms =
            json_integer_value(json_object_get(standing, "last_used_ms"));
        kernels_for_each (kernel, session)
            recovery_note_pause(kernel);
    } else {
        session->last_used_ms = clock_wall_ms(); /* For all that we know. */
        kernels_for_each (kernel, session)
            recovery_note_outage(kernel);
        standing_store(session, false, NULL);

        /* A loss of power can leave a new session's record without its folders. */
        struct error unused;
        (void)workspace_prepare(session->id, &unused);
    }
    return true;
}

/* Writing */

static struct record record_of(struct session *session)
{
    if (session->phase == SESSION_ENDED)
        return (struct record){ session->id, session->tenant, clock_wall_ms(),
                                .reason = session->end_reason,
                                .files_until_ms = session->files_until_ms };
    OWNED_JSON settings = settings_describe(&session->settings, true);
    OWNED_JSON standing = describe(session);
    session->stored_use_ms = session->last_used_ms;
    session->recorded = true;
    return (struct record){ session->id, session->tenant, session->created_ms,
                            .settings = json_dumps(settings, JSON_COMPACT),
                            .standing = json_dumps(standing, JSON_COMPACT) };
}

static void write_records(struct session *const *sessions, size_t count, bool durable,
                          struct waiter *waiter)
{
    struct record *records = xcalloc(count, sizeof *records);
    for (size_t i = 0; i < count; i++)
        records[i] = record_of(sessions[i]);
    records_write(records, count, durable, waiter);
    for (size_t i = 0; i < count; i++) {
        free((char *)records[i].settings);
        free((char *)records[i].standing);
    }
    free(records);
}

struct storing {
    struct waiter written, *waiter;
    struct session *session;
};

static void on_written(struct waiter *written, const struct error *err)
{
    struct storing *storing = CONTAINER_OF(written, struct storing, written);

    /* An end stands even if it cannot be stored: deleting is how a full disk is cured. */
    if (err != NULL && (storing->waiter == NULL || storing->session->phase == SESSION_ENDED)) {
        log_line("session %s: %s", storing->session->id, err->message);
        err = NULL;
    }
    if (storing->waiter != NULL)
        storing->waiter->done(storing->waiter, err);
    session_unref(storing->session);
    free(storing);
}

void standing_store(struct session *session, bool durable, struct waiter *waiter)
{
    struct storing *storing = xcalloc(1, sizeof *storing);
    *storing = (struct storing){ .written.done = on_written,
                                 .waiter = waiter,
                                 .session = session_ref(session) };
    write_records(&session, 1, durable, &storing->written);
}

void standing_store_all(struct session *const *sessions, size_t count, struct waiter *waiter)
{
    write_records(sessions, count, true, waiter);
}
