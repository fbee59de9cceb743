/* Pauses and forks, and what can come between their steps. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/limits/limits.h"
#include "server/session/fork.h"
#include "server/session/pause.h"
#include "server/session/shutdown.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "tests/unit/core.h"

static struct answer answer;

/* Its variables are 1. */
static struct session *start(void)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_open();
    core_run_marked(session, 1, 0);
    return session;
}

static struct sandbox *begin_saving(struct session *session)
{
    pause_begin(session, BY_SERVER, PAUSE_ASKED, answer_await(&answer));
    return core_reach_chore(session, TASK_SAVE);
}

static void assert_refused(enum error_kind kind, const char *why)
{
    ck_assert(answer.done && !answer.ok);
    assert_mentions(answer.err.message, why);
    ck_assert_int_eq(answer.err.kind, kind);
}

/* Less than core_deliver, so that a test can come between any two steps. */
static void take_step(void)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        outside_step_lane(lane);
    outside_turn();
}

static void let_store_write(bool writes)
{
    OWNED_STATEMENT any = store_query(STORE_WRITE, "SELECT 1", "");
    ck_assert(sqlite3_exec(sqlite3_db_handle(any.handle),
                           writes ? "PRAGMA query_only = 0" : "PRAGMA query_only = 1", NULL, NULL,
                           NULL) == SQLITE_OK);
}

TEST(an_idle_session_is_paused_then_resumed_and_in_the_end_deleted)
{
    struct session *session = start();
    for (uint64_t mark = 2; mark < 5; mark++) {
        outside_pass_ms(seconds_to_ms(limits.idle_timeout_s));
        core_settle();
        ck_assert(session->paused && session->guest == NULL);
        ck_assert_int_eq(core_count_files(session, "saves"), 1);
        struct cell cell = core_run_marked(session, mark, mark - 1);
        ck_assert(cell.fate == FATE_RESTORED && cell.count == mark);
        ck_assert_str_eq(cell.lost, "[\"socket\"]");
    }
    core_pause(session);
    core_pass_ms(seconds_to_ms(limits.retention_s));
    ck_assert_int_eq(session->phase, SESSION_ENDED);
    assert_mentions(session->end_reason, "retention_s");
    core_finish(session);
}

TEST(a_cell_calls_off_an_idle_pause)
{
    struct session *session = start();
    outside_pass_ms(seconds_to_ms(limits.idle_timeout_s));
    struct sandbox *sandbox = core_reach_chore(session, TASK_SAVE);
    ck_assert(core_run_marked(session, 2, 1).fate == FATE_KEPT);
    ck_assert(!session->paused && sandbox_of(session) == sandbox);
    core_finish(session);
}

TEST_EACH(a_save_that_fails_keeps_the_kernel_and_the_save_before, 2)
{
    struct session *session = start();
    core_pause(session);
    core_run_marked(session, 2, 1);
    fake_fail_chore(begin_saving(session), run == 0 ? NULL : "[]");
    core_settle();
    assert_refused(ERROR_CONFLICT, run == 0 ? "saved: OSError" : "not usable");
    ck_assert(core_count_files(session, "tmp") == 0 && core_count_files(session, "saves") == 1);
    ck_assert(core_run_marked(session, 3, 2).fate == FATE_KEPT);
    fake_hang_up(sandbox_of(session));
    core_deliver();
    ck_assert(core_run_marked(session, 4, 1).fate == FATE_RESTORED_EARLIER);
    core_finish(session);
}

TEST_EACH(a_save_that_loses_its_kernel_leaves_nothing_behind, 2)
{
    struct session *session = start();
    struct sandbox *sandbox = begin_saving(session);
    if (run == 0)
        fake_twin_died(sandbox);
    fake_kernel_died(sandbox, SIGSEGV);
    fake_twin_died(sandbox);
    core_settle();
    assert_refused(ERROR_CONFLICT, "the kernel was lost");
    ck_assert(core_count_files(session, "tmp") == 0 && core_count_files(session, "saves") == 0);
    ck_assert(core_run_marked(session, 2, 0).fate == FATE_RESET);
    core_finish(session);
}

TEST_EACH(a_cell_behind_a_pause_that_loses_its_sandbox_runs_at_once, 2)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = begin_saving(session);
    ck_assert(cell_submit_marked(&cell, session, 2));
    outside_stalled[LANE_SAVE] = true;
    if (run == 1)
        core_settle();
    fake_hang_up(sandbox);
    core_settle();
    assert_refused(ERROR_CONFLICT, "the kernel was lost");
    ck_assert(fake_findings[2].begun);
    outside_stalled[LANE_SAVE] = false;
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert(cell.status == STATUS_OK && cell.fate == FATE_RESET);
    core_finish(session);
}

TEST(a_save_that_was_given_up_does_not_take_the_next_ones_file)
{
    struct session *session = start();
    struct answer restarted;
    outside_stalled[LANE_SAVE] = true;
    begin_saving(session);
    core_settle();
    session_restart(session, BY_SERVER, answer_await(&restarted));
    assert_refused(ERROR_CONFLICT, "restarted");
    core_run_marked(session, 2, 0);
    begin_saving(session);
    core_settle();
    outside_stalled[LANE_SAVE] = false;
    core_settle();
    ck_assert_msg(answer.ok, "%s", answer.err.message);
    core_run_marked(session, 3, 2);
    core_finish(session);
}

/* A process could go on filling a folder that it holds open, wherever that is moved. */
TEST_EACH(a_folder_in_place_of_a_save_is_never_moved_to_where_it_is_not_counted, 2)
{
    struct session *session = start();
    struct sandbox *sandbox = begin_saving(session);
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME, session->id);
    fake_fail_chore(sandbox, run == 0 ? NULL : "{}");
    ck_assert(unlink(path) == 0 && mkdir(path, 0700) == 0);
    core_settle();
    assert_refused(ERROR_CONFLICT, run == 0 ? "OSError" : "something other");
    ck_assert((access(path, F_OK) == 0) == (run == 0) && core_count_files(session, "saves") == 0);
    core_finish(session);
}

TEST(a_link_in_place_of_a_save_is_refused)
{
    struct session *session = start();
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME, session->id);
    fake_end_cell(begin_saving(session), 0);
    ck_assert(unlink(path) == 0 && symlink("../../../" STATE_DATABASE, path) == 0);
    core_settle();
    assert_refused(ERROR_CONFLICT, "something other");
    ck_assert_int_eq(core_count_files(session, "saves"), 0);
    core_finish(session);
}

TEST_EACH(a_session_is_watched_while_its_save_waits_for_the_disk, 2)
{
    bool over = run == 1;
    struct session *session = start();
    struct sandbox *sandbox = begin_saving(session);
    outside_stalled[LANE_SAVE] = true;
    core_settle();
    fake.disk_hog = session->id;
    fake.deleted_bytes = mb_to_bytes(limits.disk_mb + (over ? 1 : -1));
    outside_free_disk_bytes -= 2 * fake.deleted_bytes;
    core_pass_ms(100);
    ck_assert(sandbox->background_kills == over);
    outside_stalled[LANE_SAVE] = false;
    core_settle();
    fake.disk_hog = NULL;
    core_finish(session);
}

TEST_EACH(a_pause_makes_room_only_if_no_cell_is_waiting_behind_it, 2)
{
    bool waits = run == 1;
    struct session *session = start();
    struct cell cell;
    limits.max_sessions = 2;
    fake_end_cell(begin_saving(session), 0);
    if (waits)
        ck_assert(cell_submit_marked(&cell, session, 2));
    struct session *other = NULL;
    for (int step = 0; step < 100 && other == NULL; step++) {
        take_step();
        other = core_create(false);
    }
    ck_assert((other == NULL) == waits);
    core_settle();
    if (other != NULL) {
        ck_assert(!cell_submit_marked(&cell, session, 2));
        core_close(other);
    }
    core_finish(session);
}

TEST(a_place_among_the_paused_is_taken_from_when_a_pause_begins)
{
    struct session *session = start();
    struct session *other = core_open();
    struct answer refused;
    limits.max_paused = 1;
    struct sandbox *sandbox = begin_saving(session);
    pause_begin(other, BY_SERVER, PAUSE_ASKED, answer_await(&refused));
    ck_assert(refused.done && !refused.ok);
    fake_fail_chore(sandbox, NULL);
    core_deliver();
    core_pause(other);
    core_close(other);
    core_finish(session);
}

TEST(a_session_that_outgrows_its_own_limit_during_a_save_is_told_so)
{
    struct session *session = start();
    begin_saving(session);
    fake.disk_hog = session->id;
    fake.deleted_bytes = mb_to_bytes(limits.disk_mb + 1);
    outside_free_disk_bytes -= fake.deleted_bytes;
    core_pass_ms(100);
    core_settle();
    assert_refused(ERROR_DISK_LIMIT, "`limits.disk_mb`");
    fake.disk_hog = NULL;
    core_finish(session);
}

TEST_EACH(a_pause_that_cannot_be_stored_changes_nothing, 2)
{
    bool was_paused = run == 1;
    struct session *session = start();
    if (was_paused)
        core_pause(session);
    pause_begin(session, BY_SERVER, PAUSE_ASKED, answer_await(&answer));
    while (!session->paused) {
        fake_end_cell(sandbox_of(session), 0);
        take_step();
    }
    let_store_write(false);
    core_settle();
    ck_assert(answer.done && !answer.ok && session->paused == was_paused);
    let_store_write(true);
    core_run_marked(session, 2, 1);
    core_finish(session);
}

TEST_EACH(a_restart_is_answered_only_once_the_save_cannot_come_back, 2)
{
    struct session *session = start();
    core_pause(session);
    outside_stalled[LANE_STORE] = true;
    let_store_write(run == 0);
    session_restart(session, BY_SERVER, answer_await(&answer));
    core_settle();
    ck_assert(!answer.done);
    outside_stalled[LANE_STORE] = false;
    core_settle();
    ck_assert(answer.ok && core_count_files(session, "saves") == 0);
    let_store_write(true);
    ck_assert(core_run_marked(session, 2, 0).fate == FATE_RESET);
    core_finish(session);
}

TEST(idle_pauses_do_not_give_a_restart_that_fails_endless_tries)
{
    struct session *session = start();
    session->settings.idle_timeout_s = 1;
    session_restart(session, BY_SERVER, answer_await(&answer));
    for (int i = 0; i < 10 && !answer.done; i++) {
        core_pass_ms(2000);
        fake_fail(sandbox_of(session));
        core_deliver();
    }
    assert_refused(ERROR_UNAVAILABLE, "no kernel could be started");
    core_finish(session);
}

/* Forks */

enum { CHILDREN = 3 };

static void begin_fork(struct session *parent, struct session **children)
{
    struct error err;
    struct session *child = fork_begin(parent, BY_SERVER, &parent->settings, CHILDREN, 0, &err);
    ck_assert_msg(child != NULL, "%s", err.message);
    session_wait_open(child, answer_await(&answer));
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = session_ref(child);
        child = list_after(sessions_all(), child, struct session, node);
    }
}

TEST_EACH(children_start_from_their_parents_variables_and_outlive_it, 2)
{
    bool paused = run == 1;
    struct session *parent = start();
    struct session *children[CHILDREN];
    if (paused)
        core_pause(parent);
    begin_fork(parent, children);
    core_settle();
    ck_assert(answer.ok && parent->paused == paused);
    ck_assert(core_run_marked(parent, 2, 1).fate == (paused ? FATE_RESTORED : FATE_KEPT));
    core_close(parent);
    for (uint64_t i = 0; i < CHILDREN; i++) {
        fake_hang_up(sandbox_of(children[i]));
        core_deliver();
        ck_assert(core_run_marked(children[i], 3 + i, 1).fate == FATE_RESTORED);
        core_close(children[i]);
    }
    core_stop();
}

TEST(a_parent_that_holds_its_save_open_cannot_reach_its_childrens)
{
    struct session *parent = start();
    struct session *children[CHILDREN];
    begin_fork(parent, children);
    fake_end_cell(core_reach_chore(parent, TASK_SAVE), 0);
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME, parent->id);
    int held = open(path, O_WRONLY);
    while (!answer.done)
        take_step();
    ck_assert(answer.ok && write(held, "9", 1) == 1 && close(held) == 0);
    for (uint64_t i = 0; i < CHILDREN; i++) {
        core_run_marked(children[i], 2 + i, 1);
        core_close(children[i]);
    }
    core_finish(parent);
}

TEST(a_restart_that_takes_the_save_away_fails_the_whole_fork)
{
    struct session *parent = start();
    struct session *children[CHILDREN];
    struct answer restarted;
    core_pause(parent);
    outside_stalled[LANE_SAVE] = true;
    begin_fork(parent, children);
    core_settle();
    session_restart(parent, BY_SERVER, answer_await(&restarted));
    core_settle();
    outside_stalled[LANE_SAVE] = false;
    core_settle();
    assert_refused(ERROR_CONFLICT, "meanwhile");
    ck_assert(restarted.ok);
    for (int i = 0; i < CHILDREN; i++) {
        ck_assert_int_eq(children[i]->phase, SESSION_ENDED);
        core_close(children[i]);
    }
    core_finish(parent);
}

TEST(a_hurried_stop_closes_every_session_while_a_fork_waits)
{
    struct session *parent = start();
    struct session *children[CHILDREN];
    struct cell cell;
    core_dismiss_bystander();
    core_run(&cell, parent);
    begin_fork(parent, children);
    struct session *later = core_open();
    shutdown_finish();
    assert_refused(ERROR_UNAVAILABLE, "stopping");
    ck_assert(later->guest == NULL);
    for (int i = 0; i < CHILDREN; i++)
        core_close(children[i]);
    core_close(later);
    core_finish(parent);
}
