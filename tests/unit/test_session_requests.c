/* What clients ask of a session, in each state that it can be in. */
#include <signal.h>

#include "server/limits/limits.h"
#include "tests/unit/core.h"

/* How far a session's first cell has come. */
enum stage { PREPARING, STARTING, SENT, RUNNING, DYING, COUNTING, STAGE_COUNT };

static void turn_without_workers(void)
{
    for (int i = 0; i < 4; i++)
        outside_turn();
}

static struct session *reach(enum stage stage, struct cell *cell)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_create(false);
    session->settings.recovers = false;
    ck_assert(cell_submit(cell, session, slice_of("code")));
    core_deliver();
    struct sandbox *sandbox = sandbox_of(session);
    if (stage >= STARTING)
        fake_start(sandbox);
    if (stage >= SENT)
        fake_ready(sandbox);
    while (stage >= SENT && session->kernel.running == NULL)
        outside_turn();
    if (stage >= RUNNING)
        core_deliver();
    if (stage == DYING)
        fake_send_end(sandbox, sandbox->cell, END_KERNEL_DIED, SIGSEGV);
    if (stage == COUNTING) {
        outside_free_disk_bytes /= 2;
        fake_end_cell(sandbox, 0);
    }
    if (stage >= DYING) {
        sandbox->cell = 0;
        turn_without_workers();
    }
    ck_assert(cell->execution != NULL);
    return session;
}

/* The sandbox does the next thing that it honestly would. */
static void carry_on(struct session *session, enum stage stage)
{
    core_settle();
    if (stage == DYING)
        fake_kernel_died(sandbox_of(session), SIGSEGV);
    else if (stage == SENT || stage == RUNNING)
        fake_end_cell(sandbox_of(session), 0);
    core_settle();
}

/* A request that comes after the cell's own end does not change its status. */
static void assert_stopped(const struct cell *cell, enum stage stage, const char *why)
{
    ck_assert(cell->execution == NULL);
    ck_assert_int_eq(cell->status, stage == DYING      ? STATUS_CRASHED
                                   : stage == COUNTING ? STATUS_OK
                                                       : STATUS_INTERRUPTED);
    ck_assert_uint_eq(cell->count, stage >= SENT);
    if (stage < DYING)
        assert_mentions(cell->message, why);
}

TEST_EACH(delete_ends_every_cell_at_once, STAGE_COUNT)
{
    struct cell cell;
    struct cell queued;
    struct answer deleted;
    struct error err;
    struct session *session = reach(run, &cell);
    ck_assert(cell_submit(&queued, session, slice_of("next")));
    session_end(session, BY_SERVER, "it was deleted", 0, answer_await(&deleted));
    assert_stopped(&cell, run, "the session has ended");
    assert_stopped(&queued, PREPARING, "cancelled before it started");
    core_settle();
    ck_assert(deleted.ok);
    ck_assert(session_find("tenant", session->id, &err) == NULL && err.kind == ERROR_SESSION_ENDED);
    core_close(session);
    core_stop();
}

TEST_EACH(restart_cancels_every_cell_and_replaces_the_sandbox, STAGE_COUNT)
{
    struct cell cell;
    struct cell queued;
    struct answer restarted;
    struct session *session = reach(run, &cell);
    unsigned created = fake.created;
    ck_assert(cell_submit(&queued, session, slice_of("next")));
    kernels_restart_all(session, answer_await(&restarted));
    carry_on(session, run);
    assert_stopped(&cell, run, "restarted");
    assert_stopped(&queued, PREPARING, "restarted");
    ck_assert(queued.fate == FATE_RESET);
    ck_assert(restarted.ok && session->phase == SESSION_OPEN);
    ck_assert_uint_eq(fake.created, created + 1);
    core_run_whole(session);
    ck_assert_uint_eq(session->kernel.count, 1);
    core_close(session);
    core_stop();
}

TEST_EACH(interrupt_stops_one_cell_and_keeps_the_sandbox, STAGE_COUNT)
{
    struct cell cell;
    struct session *session = reach(run, &cell);
    unsigned created = fake.created;
    kernel_interrupt(&session->kernel);
    carry_on(session, run);
    assert_stopped(&cell, run, "on request");
    ck_assert(cell.fate == (run == DYING ? FATE_RESET : FATE_KEPT));
    ck_assert(core_run_whole(session) == FATE_KEPT);
    ck_assert_uint_eq(fake.created, created);
    core_close(session);
    core_stop();
}

TEST(the_queue_holds_its_limit_and_runs_in_order)
{
    struct cell cells[4];
    limits.max_queued = 2;
    struct session *session = reach(RUNNING, &cells[0]);
    for (int i = 1; i < 4; i++)
        ck_assert(cell_submit(&cells[i], session, slice_of("next")) == (i < 3));
    for (int i = 0; i < 3; i++) {
        carry_on(session, RUNNING);
        ck_assert_uint_eq(cells[i].count, i + 1);
    }
    core_close(session);
    core_stop();
}

TEST(idleness_counts_from_the_end_of_the_last_cell)
{
    struct cell cell;
    limits.idle_timeout_s = 10;
    struct session *session = reach(RUNNING, &cell);
    session->settings.disposable = true;
    core_pass_ms(30000);
    carry_on(session, RUNNING);
    core_pass_ms(9999);
    ck_assert_int_eq(session->phase, SESSION_OPEN);
    core_pass_ms(1);
    ck_assert_int_eq(session->phase, SESSION_ENDED);
    assert_mentions(session->end_reason, "idle_timeout_s");
    core_close(session);
    core_stop();
}

TEST_EACH(a_change_applies_whole_or_not_at_all, 2)
{
    struct cell cell;
    struct answer changed;
    struct session *session = reach(RUNNING, &cell);
    OWNED_JSON patch = json_pack("{s:i,s:{s:i}}", "idle_timeout_s", 5, "limits", "memory_mb", 64);
    fake.refuses_limits = run == 1;
    session_change(session, BY_SERVER, patch, answer_await(&changed));
    core_deliver();
    ck_assert(changed.done && changed.ok == !fake.refuses_limits);
    ck_assert((session->settings.idle_timeout_s == 5) == changed.ok);
    ck_assert((sandbox_of(session)->limits.memory_mb == 64) == changed.ok);
    core_close(session);
    core_stop();
}

TEST_EACH(a_cell_is_stopped_only_if_its_own_session_is_over_its_disk_limit, 2)
{
    bool over = run == 1;
    struct cell cell;
    limits.disk_mb = 100;
    struct session *session = reach(RUNNING, &cell);
    struct sandbox *sandbox = sandbox_of(session);
    fake.disk_hog = session->id;
    fake.deleted_bytes = mb_to_bytes(over ? 101 : 99);
    outside_free_disk_bytes -= mb_to_bytes(500);
    core_pass_ms(100);
    ck_assert(sandbox->stop_asked == over && sandbox->background_kills == over);
    carry_on(session, RUNNING);
    ck_assert(cell.execution == NULL && cell.fate == FATE_KEPT);
    ck_assert_int_eq(cell.status, over ? STATUS_OUT_OF_DISK : STATUS_OK);
    core_run_whole(session);
    fake.disk_hog = NULL;
    core_close(session);
    core_stop();
}
