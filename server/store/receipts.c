#include "server/store/receipts.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/work.h"
#include "server/store/store.h"

struct write {
    struct job job;
    struct list node;
    struct receipt receipt;
    int64_t expires_ms;
};

static struct list unwritten = { &unwritten, &unwritten };
static size_t unwritten_count;

bool receipts_check_room(struct error *err)
{
    enum { MOST_UNWRITTEN = 1000 };
    return unwritten_count < MOST_UNWRITTEN ||
           fail(err, ERROR_SERVER_FULL,
                "the server cannot store idempotency keys this fast; try again shortly");
}

static void run_write(struct job *job)
{
    const struct write *write = CONTAINER_OF(job, struct write, job);
    const struct receipt *receipt = &write->receipt;
    struct error err;
    OWNED_STATEMENT row =
        store_query(STORE_WRITE, "INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?, ?)",
                    "ttitti", receipt->key, receipt->fingerprint, receipt->kind, receipt->session,
                    receipt->execution, write->expires_ms);
    OWNED_STATEMENT old =
        store_query(STORE_WRITE, "DELETE FROM receipts WHERE expires_ms < ?", "i", clock_wall_ms());
    if (!statement_finish(&row, &err) || !statement_finish(&old, &err))
        log_line("cannot store an idempotency key: %s", err.message);
}

static void on_written(struct job *job)
{
    struct write *write = CONTAINER_OF(job, struct write, job);
    list_remove(&write->node);
    unwritten_count--;
    free(write);
}

static void submit(const struct receipt *receipt, int64_t expires_ms)
{
    struct write *write = xcalloc(1, sizeof *write);
    write->receipt = *receipt;
    write->expires_ms = expires_ms;
    list_append(unwritten.next, &write->node); /* Newest first. */
    unwritten_count++;
    work_submit(LANE_STORE, &write->job, run_write, on_written);
}

void receipts_keep(const struct receipt *receipt)
{
    submit(receipt, clock_wall_ms() + RECEIPT_LIFETIME_S * INT64_C(1000));
}

void receipts_forget(const struct receipt *receipt)
{
    submit(receipt, 0);
}

bool receipts_find(struct receipt *receipt)
{
    list_for_each (write, &unwritten, struct write, node) {
        if (strcmp(write->receipt.key, receipt->key) == 0) {
            *receipt = write->receipt;
            return write->expires_ms != 0;
        }
    }
    OWNED_STATEMENT row = store_query(STORE_READ,
                                      "SELECT fingerprint, kind, session, execution FROM receipts "
                                      "WHERE key = ? AND expires_ms >= ?",
                                      "ti", receipt->key, clock_wall_ms());
    if (!statement_next(&row))
        return false;
    snprintf(receipt->fingerprint, sizeof receipt->fingerprint, "%s", statement_text(&row, 0));
    receipt->kind = statement_integer(&row, 1);
    snprintf(receipt->session, sizeof receipt->session, "%s", statement_text(&row, 2));
    snprintf(receipt->execution, sizeof receipt->execution, "%s", statement_text(&row, 3));
    return true;
}
