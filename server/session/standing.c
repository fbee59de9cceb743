#include "server/session/standing.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/store/save_files.h"
#include "server/workspace/workspace.h"

/* Stored, so a key is never renamed, and any may be missing. */
static json_t *describe(const struct session *session)
{
    const struct saves *saves = &session->saves;
    // clang-format off
    json_t *save = !saves->exists ? json_null() : json_pack("{s:I, s:I, s:b, s:o}",
        "number", (json_int_t)saves->number,
        "bytes", (json_int_t)saves->bytes,
        "outdated", session->recovery.cells_since_save > 0,
        "lost", recovery_list_names(saves->lost));
    return json_pack("{s:I, s:I, s:s, s:s, s:b, s:b, s:i, s:o, s:o}",
        "serial", (json_int_t)session->serial,
        "last_used_ms", (json_int_t)session->last_used_ms,
        "parent_id", session->parent_id,
        "fork_id", session->fork_id,
        "paused", session->paused,
        "paused_by_user", session->paused_by_user,
        "fate", (int)session->recovery.fate,
        "lost", recovery_list_names(session->recovery.lost),
        "save", save);
    // clang-format on
}

static void copy_id(char *id, const json_t *stored)
{
    snprintf(id, SESSION_ID_DIGITS + 1, "%s",
             json_is_string(stored) ? json_string_value(stored) : "");
}

static void read_save(struct session *session, const json_t *save)
{
    struct saves *saves = &session->saves;
    saves->exists = json_is_object(save);
    saves->number = saves->last_number = json_integer_value(json_object_get(save, "number"));
    saves->bytes = json_integer_value(json_object_get(save, "bytes"));
    session->recovery.cells_since_save = json_is_true(json_object_get(save, "outdated"));
    recovery_add_names(saves->lost, json_object_get(save, "lost"));
}

bool standing_load(struct session *session, const struct record *record, struct error *err)
{
    OWNED_JSON settings = json_loads(record->settings, 0, NULL);
    OWNED_JSON standing = json_loads(record->standing, 0, NULL);
    json_int_t fate = json_integer_value(json_object_get(standing, "fate"));
    if (!json_is_object(settings) || !json_is_object(standing) || fate < 0 || fate >= FATE_COUNT)
        return fail(err, ERROR_INTERNAL, "its record is damaged");
    if (!settings_apply(&session->settings, settings, SETTINGS_STORED, err))
        return false;

    if (json_is_integer(json_object_get(standing, "serial")))
        session->serial = json_integer_value(json_object_get(standing, "serial"));
    copy_id(session->parent_id, json_object_get(standing, "parent_id"));
    copy_id(session->fork_id, json_object_get(standing, "fork_id"));
    read_save(session, json_object_get(standing, "save"));
    session->recovery.fate = (enum fate)fate;
    recovery_add_names(session->recovery.lost, json_object_get(standing, "lost"));
    session->paused = true;
    session->paused_by_user = json_is_true(json_object_get(standing, "paused_by_user"));
    if (json_is_true(json_object_get(standing, "paused"))) {
        session->last_used_ms = session->stored_use_ms =
            json_integer_value(json_object_get(standing, "last_used_ms"));
        recovery_note_pause(session);
    } else {
        session->last_used_ms = clock_wall_ms(); /* For all that we know. */
        recovery_note_outage(session);
        standing_store(session, false, NULL);

        /* A loss of power can leave a new session's record without its folders. */
        struct error unused;
        (void)workspace_prepare(session->id, &unused);
    }
    save_files_tidy(session->id, session->saves.exists ? session->saves.number : 0);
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
