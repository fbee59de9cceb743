#include "server/store/records.h"

#include "base/clock.h"
#include "base/work.h"
#include "server/store/store.h"

#define REMEMBERED_MS (INT64_C(7) * 24 * 3600 * 1000)

struct write {
    struct job job;
    char *id, *tenant, *text;
    bool ended, ok;
    int64_t time_ms, files_until_ms;
    struct error error;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static bool write_existing(struct write *write)
{
    OWNED_STATEMENT row =
        store_query(STORE_WRITE, "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?)", "ttit",
                    write->id, write->tenant, write->time_ms, write->text);
    return statement_finish(&row, &write->error);
}

static bool write_ended(struct write *write)
{
    OWNED_STATEMENT row = store_query(
        STORE_WRITE, "INSERT OR REPLACE INTO ended_sessions VALUES (?, ?, ?, ?, ?)", "ttiti",
        write->id, write->tenant, write->time_ms, write->text, write->files_until_ms);
    OWNED_STATEMENT old = store_query(
        STORE_WRITE, "DELETE FROM ended_sessions WHERE ended_ms < ? AND files_until_ms < ?", "ii",
        write->time_ms - REMEMBERED_MS, write->time_ms);
    return statement_finish(&row, &write->error) && statement_finish(&old, &write->error);
}

static void run_write(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    write->ok = write->ended ? write_ended(write) : write_existing(write);
}

static void on_written(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    write->done(write->context, write->ok ? NULL : &write->error);
    free(write->id);
    free(write->tenant);
    free(write->text);
    free(write);
}

void records_write(const struct record *record,
                   void (*done)(void *context, const struct error *err), void *context)
{
    struct write *write = xcalloc(1, sizeof *write);
    *write = (struct write){
        .id = xstrdup(record->id),
        .tenant = xstrdup(record->tenant),
        .text = xstrdup(record->settings != NULL ? record->settings : record->reason),
        .ended = record->settings == NULL,
        .time_ms = record->time_ms,
        .files_until_ms = record->files_until_ms,
        .done = done,
        .context = context,
    };
    work_submit(LANE_STORE, &write->job, run_write, on_written);
}

bool records_load(bool (*each)(const struct record *record, struct error *err), struct error *err)
{
    OWNED_STATEMENT rows =
        store_query(STORE_READ,
                    "SELECT id, tenant, created_ms, settings, NULL, 0 FROM sessions UNION ALL "
                    "SELECT id, tenant, ended_ms, NULL, reason, files_until_ms FROM ended_sessions "
                    "WHERE files_until_ms > ? ORDER BY 3",
                    "i", clock_wall_ms());
    while (statement_next(&rows)) {
        struct record record = {
            statement_text(&rows, 0), statement_text(&rows, 1), statement_integer(&rows, 2),
            statement_text(&rows, 3), statement_text(&rows, 4), statement_integer(&rows, 5),
        };
        if (!each(&record, err))
            return fail_within(err, "cannot load the session %s", record.id);
    }
    return statement_finish(&rows, err);
}

char *records_end_reason(const char *id, const char *tenant)
{
    OWNED_STATEMENT row =
        store_query(STORE_READ, "SELECT reason FROM ended_sessions WHERE id = ? AND tenant = ?",
                    "tt", id, tenant);
    return statement_next(&row) ? xstrdup(statement_text(&row, 0)) : NULL;
}
