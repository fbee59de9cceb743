#include "server/store/records.h"

#include "base/clock.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/work.h"
#include "server/store/store.h"

#define REMEMBERED_MS (INT64_C(7) * 24 * 3600 * 1000)

/* Waiting for the disk would cost a create more than all else that it does. */
enum { FLUSH_DELAY_MS = 200 };

struct write {
    struct job job;
    bool durable, ok;
    struct error error;
    struct waiter *waiter;
    size_t count;
    struct record records[]; /* With strings of their own. */
};

static bool write_existing(const struct record *record, struct error *err)
{
    OWNED_STATEMENT row = store_query(
        STORE_WRITE, "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)", "ttitt", record->id,
        record->tenant, record->time_ms, record->settings, record->standing);
    return statement_finish(&row, err);
}

static bool write_ended(const struct record *record, struct error *err)
{
    OWNED_STATEMENT row = store_query(
        STORE_WRITE, "INSERT OR REPLACE INTO ended_sessions VALUES (?, ?, ?, ?, ?)", "ttiti",
        record->id, record->tenant, record->time_ms, record->reason, record->files_until_ms);
    OWNED_STATEMENT old = store_query(
        STORE_WRITE, "DELETE FROM ended_sessions WHERE ended_ms < ? AND files_until_ms < ?", "ii",
        record->time_ms - REMEMBERED_MS, record->time_ms);
    return statement_finish(&row, err) && statement_finish(&old, err);
}

static void run_write(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    bool ok = store_begin(STORE_WRITE, &write->error);
    for (const struct record *record = write->records; ok && record < &write->records[write->count];
         record++)
        ok = (record->settings == NULL ? write_ended : write_existing)(record, &write->error);
    write->ok = store_commit(STORE_WRITE, ok, &write->error);
}

static void run_flush(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    write->ok = store_flush(&write->error);
}

static void finish(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    if (write->waiter != NULL)
        write->waiter->done(write->waiter, write->ok ? NULL : &write->error);
    else if (!write->ok)
        log_line("%s", write->error.message);
    for (struct record *record = write->records; record < &write->records[write->count]; record++) {
        const char *texts[] = { record->id, record->tenant, record->settings, record->standing,
                                record->reason };
        for (size_t i = 0; i < LENGTH(texts); i++)
            free((char *)texts[i]);
    }
    free(write);
}

static void on_flush_due(struct timer *timer)
{
    struct write *nothing = xcalloc(1, sizeof *nothing);
    work_submit(LANE_FILES, &nothing->job, run_flush, finish);
}

static void on_written(struct job *job)
{
    static struct timer flush_due;
    struct write *write = CONTAINER_OF(job, struct write, job);
    if (write->ok && write->durable) {
        work_submit(LANE_FILES, job, run_flush, finish);
        return;
    }
    if (!timer_running(&flush_due))
        timer_start(&flush_due, FLUSH_DELAY_MS, on_flush_due);
    finish(job);
}

static const char *copy(const char *text)
{
    return text != NULL ? xstrdup(text) : NULL;
}

void records_write(const struct record *records, size_t count, bool durable, struct waiter *waiter)
{
    struct write *write = xcalloc(1, sizeof *write + count * sizeof *records);
    *write = (struct write){ .durable = durable, .waiter = waiter, .count = count };
    for (size_t i = 0; i < count; i++) {
        const struct record *from = &records[i];
        write->records[i] =
            (struct record){ copy(from->id),       copy(from->tenant),   from->time_ms,
                             copy(from->settings), copy(from->standing), copy(from->reason),
                             from->files_until_ms };
    }
    work_submit(LANE_STORE, &write->job, run_write, on_written);
}

bool records_load(bool (*each)(const struct record *record, struct error *err), struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_READ,
        "SELECT id, tenant, created_ms, settings, standing, NULL, 0 FROM sessions UNION ALL "
        "SELECT id, tenant, ended_ms, NULL, NULL, reason, files_until_ms FROM ended_sessions "
        "WHERE files_until_ms > ? ORDER BY 3",
        "i", clock_wall_ms());
    while (statement_next(&rows)) {
        struct record record = {
            statement_text(&rows, 0),    statement_text(&rows, 1), statement_integer(&rows, 2),
            statement_text(&rows, 3),    statement_text(&rows, 4), statement_text(&rows, 5),
            statement_integer(&rows, 6),
        };

        /* An id becomes a path, and the store may have come from a stranger's backup. */
        if (record.id == NULL || record.tenant == NULL || !hex_is_id(record.id, RECORD_ID_DIGITS))
            return fail(err, ERROR_INTERNAL, "a session's record is damaged");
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
