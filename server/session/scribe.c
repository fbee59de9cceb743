#include "server/session/scribe.h"

#include "base/log.h"
#include "server/session/codec.h"
#include "server/session/session.h"
#include "server/store/journal.h"
#include "server/store/store.h"

enum { INTERVAL_MS = 5, LARGE_BYTES = 64 * KIB };

struct batch {
    struct job job;
    struct list executions;
};

static struct {
    struct batch *filling; /* NULL rather than empty. */
    struct timer due;
} scribe;

static bool append(const struct execution *execution, struct error *err)
{
    OWNED_BUFFER body = { 0 };
    codec_encode(execution, false, &body);
    const struct journal_entry entry = { execution->session->id, execution->id, execution->serial,
                                         buffer_slice(&body) };
    return journal_append(&entry, err);
}

static void write_batch(struct job *job)
{
    struct batch *batch = CONTAINER_OF(job, struct batch, job);
    struct error err;
    bool ok = store_begin(STORE_HISTORY, &err);
    list_for_each (execution, &batch->executions, struct execution, in_batch)
        ok = ok && append(execution, &err);
    if (store_commit(STORE_HISTORY, ok, &err))
        return;

    /* One that cannot be written must not take the others with it. */
    list_for_each (execution, &batch->executions, struct execution, in_batch)
        if (!append(execution, &err))
            log_line("session %s: an execution is missing from its history: %s",
                     execution->session->id, err.message);
}

static void let_go(struct execution *execution)
{
    list_remove(&execution->in_history);
    session_unref(execution->session);
    execution_unref(execution);
}

static void on_written(struct job *job)
{
    struct batch *batch = CONTAINER_OF(job, struct batch, job);
    list_for_each (execution, &batch->executions, struct execution, in_batch)
        let_go(execution);
    free(batch);
}

void scribe_flush(void)
{
    struct batch *batch = scribe.filling;
    if (batch == NULL)
        return;
    scribe.filling = NULL;
    timer_stop(&scribe.due);
    work_submit(LANE_HISTORY, &batch->job, write_batch, on_written);
}

static void on_due(struct timer *timer)
{
    scribe_flush();
}

/*
 * Until it is written, one that has a stand-in would read `crashed` if the server died, and any
 * holds memory for lack of which its client's next request could be refused.
 */
static bool may_wait(const struct execution *execution)
{
    struct error stopping;
    return !execution->provided && execution_bytes_with_source(execution) < LARGE_BYTES &&
           !budget_is_tight() && sessions_check_serving(&stopping);
}

void scribe_take(struct execution *execution, bool wanted)
{
    session_ref(execution->session);
    if (!wanted) {
        let_go(execution);
        return;
    }
    if (scribe.filling == NULL) {
        scribe.filling = xcalloc(1, sizeof *scribe.filling);
        list_init(&scribe.filling->executions);
        timer_start(&scribe.due, INTERVAL_MS, on_due);
    }
    list_append(&scribe.filling->executions, &execution->in_batch);

    if (!may_wait(execution))
        scribe_flush();
}
