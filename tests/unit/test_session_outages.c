/* What a server finds of sessions that an earlier one had. */
#include <signal.h>

#include "server/limits/limits.h"
#include "server/session/shutdown.h"
#include "server/store/journal.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "tests/unit/core.h"

/* Its variables are 1. */
static struct session *start_first(void)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_open_named("survivor");
    core_run_marked(session, 1, 0);
    return session;
}

static struct session *start_after(void (*life)(void))
{
    core_live_earlier(life);
    limits.pool = 0;
    core_start();
    struct session *session = session_find_named("tenant", "survivor");
    ck_assert(session != NULL && session->paused);
    return session_ref(session);
}

static void be_live(void)
{
    start_first();
}

static void be_paused(void)
{
    core_pause(start_first());
}

static void be_resumed(void)
{
    struct session *session = start_first();
    core_pause(session);
    core_run_marked(session, 2, 1);
}

static void be_restarted(void)
{
    static struct answer restarted;
    struct session *session = start_first();
    core_pause(session);
    outside_stalled[LANE_CLEANUP] = true;
    session_restart(session, BY_SERVER, answer_await(&restarted));
    core_settle();
}

static void be_shut_down_while_a_cell_hangs(void)
{
    static struct cell cell;
    struct session *session = start_first();
    core_dismiss_bystander();
    struct sandbox *sandbox = core_run(&cell, session);
    shutdown_begin();
    core_pass_ms(seconds_to_ms(limits.drain_s));
    ck_assert(sandbox->stop_asked && !shutdown_is_over());
    fake_kernel_died(sandbox, SIGKILL);
    for (int ticks = 0; ticks < 2; ticks++) {
        core_settle();
        core_pass_ms(100);
    }
    ck_assert(shutdown_is_over() && cell.fate == FATE_ROLLED_BACK);
    shutdown_finish();
}

/* The save is made while the reply that tells of the reset is waiting. */
static void be_moved_after_a_reset(void)
{
    static struct cell cell;
    struct session *session = start_first();
    fake_hang_up(sandbox_of(session));
    core_deliver();
    ck_assert(cell_submit_marked(&cell, session, 2));
    core_settle();
    outside_free_disk_bytes /= 2;
    fake.fragile = outside_stalled[LANE_MEASURE] = true;
    fake_end_cell(sandbox_of(session), 0);
    core_deliver();
    fake_kernel_died(sandbox_of(session), SIGKILL);
    core_deliver();
    outside_stalled[LANE_MEASURE] = false;
    core_settle();
    ck_assert(cell.execution == NULL && cell.fate == FATE_RESET);
}

/* `stalled` is the lane at which its second pause gets stuck. */
static void be_pausing(enum lane stalled)
{
    struct session *session = start_first();
    core_pause(session);
    core_run_marked(session, 2, 1);
    outside_stalled[stalled] = true;
    outside_pass_ms(seconds_to_ms(limits.idle_timeout_s));
    core_settle();
}

static void have_written(void)
{
    be_pausing(LANE_SAVE);
}

static void have_accepted(void)
{
    be_pausing(LANE_STORE);
}

static void have_stored(void)
{
    be_pausing(LANE_CLEANUP);
}

static const struct {
    void (*life)(void);
    enum fate fate;
    uint64_t variables;
} lives[] = {
    { be_live, FATE_RESET, 0 },
    { be_paused, FATE_RESTORED, 1 },
    { be_resumed, FATE_RESTORED_EARLIER, 1 },
    { be_restarted, FATE_RESET, 0 },
    { be_shut_down_while_a_cell_hangs, FATE_RESTORED, 1 },
    { be_moved_after_a_reset, FATE_RESTORED, 2 },
    { have_written, FATE_RESTORED_EARLIER, 1 },
    { have_accepted, FATE_RESTORED_EARLIER, 1 },
    { have_stored, FATE_RESTORED, 2 },
};

TEST_EACH(a_session_has_one_whole_save_or_none_and_says_which, LENGTH(lives))
{
    struct session *session = start_after(lives[run].life);
    ck_assert_int_eq(core_count_files(session, "saves"), lives[run].variables > 0);
    ck_assert_int_eq(core_count_files(session, "tmp"), 0);
    ck_assert_int_eq(core_run_marked(session, 3, lives[run].variables).fate, lives[run].fate);
    core_finish(session);
}

enum { CROWD = 8 };

/* Within one millisecond. */
static void open_a_crowd(void)
{
    start_first();
    for (int i = 0; i < CROWD; i++) {
        OWNED_STRING name = xasprintf("%d", i);
        core_open_named(name);
    }
}

TEST(sessions_keep_their_order)
{
    struct session *session = start_after(open_a_crowd);
    for (int i = 0; i < CROWD; i++) {
        struct session *next = list_after(sessions_all(), session, struct session, node);
        ck_assert(next->settings.name[0] == '0' + i && next->serial == session->serial + 1 + i);
        session_end(next, BY_SERVER, "it was deleted", 0, NULL);
    }
    core_finish(session);
}

static void have_a_crowd_and_a_leftover(void)
{
    open_a_crowd();
    OWNED_STRING path =
        xasprintf(STATE_SESSIONS "/%s/saves/7", session_find_named("tenant", "7")->id);
    write_file(path, "cut short");
}

TEST(a_session_is_rid_of_leftovers_before_it_gets_a_sandbox_and_waits_for_no_others)
{
    struct error err;
    struct answer proof;
    struct cell cell;
    core_live_earlier(have_a_crowd_and_a_leftover);
    templates.backends[ISOLATION_NAMESPACES] = &fake_backend;
    ck_assert(store_open(&err) && sessions_start(answer_await(&proof), &err));
    struct session *last = session_find_named("tenant", "7");
    ck_assert_int_eq(core_count_files(last, "saves"), 1);
    ck_assert(cell_submit_marked(&cell, last, 2));
    while (sandbox_of(last) == NULL) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            outside_step_lane(lane);
        outside_turn();
    }
    ck_assert_int_eq(core_count_files(last, "saves"), 0);
    ck_assert(!list_empty(&session_find_named("tenant", "6")->leftovers.node));
    shutdown_finish();
    core_settle();
}

static void run_a_cell_that_waited_for_a_save(void)
{
    static struct cell cell;
    struct session *session = start_first();
    outside_pass_ms(seconds_to_ms(limits.idle_timeout_s));
    core_reach_chore(session, TASK_SAVE);
    ck_assert(cell_submit_marked(&cell, session, 2));
    core_pass_ms(100);
    core_settle();
}

static void on_history(struct history_query *query, const struct error *err)
{
    ck_assert(err == NULL);
}

TEST(a_cell_that_was_running_reads_crashed_and_says_what_the_next_will_find)
{
    struct session *session = start_after(run_a_cell_that_waited_for_a_save);
    struct history_query query = { .most = 10, .done = on_history };
    history_read(session, &query);
    core_deliver();
    ck_assert_uint_eq(query.count, 2);
    ck_assert(query.found[0]->status == STATUS_OK && query.found[1]->status == STATUS_CRASHED);
    ck_assert_int_eq(query.found[1]->fate, FATE_RESTORED_EARLIER);
    history_query_clear(&query);
    ck_assert(core_run_marked(session, 3, 1).fate == FATE_RESTORED_EARLIER);
    core_finish(session);
}

/* One stays if its execution could not be stored. core_stop looks for it. */
TEST(what_stood_for_an_execution_goes_with_its_session)
{
    struct error err;
    struct session *session = start_first();
    ck_assert(journal_provide(&(struct journal_entry){ session->id, "id", 1, BYTES("x") }, &err));
    core_finish(session);
}
