#include "server/session/unfinished.h"

#include "base/log.h"
#include "server/session/codec.h"
#include "server/session/session.h"
#include "server/store/journal.h"

/* Most cells are over by then, and are spared a write. */
enum { DELAY_MS = 10 };

struct provision {
    struct job job;
    char session[SESSION_ID_DIGITS + 1], id[EXECUTION_ID_DIGITS + 1];
    int64_t serial;
    struct buffer body; /* Empty to withdraw. */
};

static void run_write(struct job *job)
{
    const struct provision *provision = CONTAINER_OF(job, struct provision, job);
    const struct journal_entry entry = { provision->session, provision->id, provision->serial,
                                         buffer_slice(&provision->body) };
    struct error err;
    if (!(entry.body.length > 0 ? journal_provide(&entry, &err) : journal_withdraw(entry.id, &err)))
        log_line("session %s: cannot note a running execution: %s", entry.session, err.message);
}

static void on_written(struct job *job)
{
    struct provision *provision = CONTAINER_OF(job, struct provision, job);
    buffer_drop(&provision->body);
    free(provision);
}

static void submit(const struct execution *execution, struct buffer body)
{
    struct provision *provision = xcalloc(1, sizeof *provision);
    *provision = (struct provision){ .serial = execution->serial, .body = body };
    memcpy(provision->session, execution->session->id, sizeof provision->session);
    memcpy(provision->id, execution->id, sizeof provision->id);
    work_submit(LANE_HISTORY, &provision->job, run_write, on_written);
}

static void provide(struct timer *timer)
{
    struct execution *execution = CONTAINER_OF(timer, struct execution, providing);
    const struct session *session = execution->session;
    struct execution *crashed = execution_blank();
    memcpy(crashed->id, execution->id, sizeof crashed->id);
    crashed->request = execution->request;
    crashed->serial = execution->serial;
    crashed->count = execution->count;
    crashed->artifacts_truncated = true;
    crashed->fate = execution->kernel->saves.exists ? FATE_RESTORED_EARLIER : FATE_RESET;
    memcpy(crashed->kernel_id, execution->kernel_id, sizeof crashed->kernel_id);
    buffer_add(&crashed->tag, buffer_slice(&execution->tag));
    buffer_add(&crashed->source, buffer_slice(&execution->source));
    verdict_give(crashed, &(struct circumstances){
                              .settings = &session->settings,
                              .sandbox_fate =
                                  "the server was killed, or lost power, before this had ended" });

    struct buffer body = { 0 };
    codec_encode(crashed, false, &body);
    execution_unref(crashed);
    execution->provided = true;
    submit(execution, body);
}

void unfinished_watch(struct execution *execution)
{
    timer_start(&execution->providing, execution->request.detached ? 0 : DELAY_MS, provide);
}

void unfinished_revise(struct session *session)
{
    list_for_each (execution, &session->recent, struct execution, in_history)
        if (execution->provided && !execution_finished(execution))
            timer_start(&execution->providing, 0, provide);
}

void unfinished_end(struct execution *execution, bool to_be_stored)
{
    timer_stop(&execution->providing);
    if (execution->provided && !to_be_stored)
        submit(execution, (struct buffer){ 0 });
}
