/* How variables come back after a kernel has died, and that trying always comes to an end. */
#include <signal.h>

#include "server/limits/limits.h"
#include "tests/unit/core.h"

enum { MANY = 40 };

/* Its variables are 1. */
static struct session *start(void)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_open();
    core_run_marked(session, 1, 0);
    core_pass_ms(1); /* For its twin. */
    return session;
}

static struct sandbox *crash(struct cell *cell, struct session *session)
{
    struct sandbox *sandbox = core_run(cell, session);
    fake_kernel_died(sandbox, SIGSEGV);
    return sandbox;
}

TEST(a_crash_is_answered_once_the_twin_has_said_what_is_lost)
{
    struct session *session = start();
    for (int i = 0; i < MANY; i++) {
        struct cell cell;
        crash(&cell, session);
        core_reach_chore(session, TASK_TAKE_OVER);
        ck_assert(cell.execution != NULL);
        core_settle();
        ck_assert(cell.status == STATUS_CRASHED && cell.fate == FATE_ROLLED_BACK);
        ck_assert_str_eq(cell.lost, "[\"thread\"]");
    }
    struct cell next = core_run_marked(session, 2, 1);
    ck_assert(next.fate == FATE_KEPT && next.lost[0] == '\0');
    core_finish(session);
}

TEST_EACH(without_a_twin_the_save_is_next_best, 3)
{
    static const enum fate fates[] = { FATE_RESET, FATE_ROLLED_BACK, FATE_RESTORED_EARLIER };
    struct session *session = start();
    if (run > 0)
        core_pause(session);
    if (run > 1)
        core_run_marked(session, 2, 1);
    struct cell cell;
    fake_hang_up(core_run(&cell, session));
    core_settle();
    ck_assert(cell.status == STATUS_CRASHED && cell.fate == fates[run]);
    ck_assert(core_run_marked(session, 3, run > 0).fate == FATE_KEPT);
    core_finish(session);
}

TEST(a_twin_that_dies_before_it_is_woken_means_a_reset)
{
    struct session *session = start();
    struct cell cell;
    fake_twin_died(crash(&cell, session));
    core_settle();
    ck_assert(cell.execution == NULL && cell.fate == FATE_RESET);
    core_run_marked(session, 2, 0);
    core_finish(session);
}

TEST(a_fragile_twin_is_moved_to_a_new_kernel)
{
    struct session *session = start();
    struct cell cell;
    fake.fragile = true;
    crash(&cell, session);
    core_reach_chore(session, TASK_RESTORE);
    core_settle();
    ck_assert(cell.fate == FATE_ROLLED_BACK);
    ck_assert_str_eq(cell.lost, "[\"socket\",\"thread\"]");
    ck_assert(core_run_marked(session, 2, 1).fate == FATE_KEPT);
    core_finish(session);
}

TEST(a_fragile_twin_whose_every_save_crashes_goes_on_as_it_is)
{
    struct session *session = start();
    struct cell cell;
    fake.fragile = true;
    crash(&cell, session);
    for (int i = 0; i < RECOVERY_ATTEMPTS; i++)
        fake_kernel_died(core_reach_chore(session, TASK_SAVE), SIGSEGV);
    core_settle();
    ck_assert(cell.execution == NULL && cell.fate == FATE_ROLLED_BACK);
    ck_assert(!session->kernel.saves.exists);
    struct cell next = core_run_marked(session, 2, 1);
    assert_mentions(next.notice, "could not be moved");

    crash(&cell, session);
    core_settle();
    ck_assert_msg(session->kernel.saves.exists, "the next rollback did not try again");
    core_finish(session);
}

TEST(a_restart_during_a_move_leaves_no_word_of_it)
{
    struct session *session = start();
    struct cell cell;
    struct answer restarted;
    fake.fragile = outside_stalled[LANE_SAVE] = true;
    crash(&cell, session);
    core_settle();
    session_restart(session, BY_SERVER, answer_await(&restarted));
    outside_stalled[LANE_SAVE] = false;
    core_settle();
    ck_assert(restarted.ok && cell.fate == FATE_RESET);
    ck_assert_str_eq(core_run_marked(session, 2, 0).notice, "");
    ck_assert_int_eq(core_count_files(session, "saves"), 0);
    core_finish(session);
}

/* As if the kernel had left a twin, whether or not it had one. */
static void die_with_a_twin(struct sandbox *sandbox)
{
    sandbox->twin = (struct fake_twin){ .exists = true };
    fake_kernel_died(sandbox, SIGSEGV);
    core_deliver();
}

TEST(an_init_with_endless_twins_cannot_keep_a_reply_waiting)
{
    struct session *session = start();
    struct cell cell;
    crash(&cell, session);
    for (int i = 0; i < MANY && cell.execution != NULL; i++)
        die_with_a_twin(core_reach_chore(session, TASK_TAKE_OVER));
    ck_assert(cell.execution == NULL && cell.fate == FATE_RESET);
    core_run_marked(session, 2, 0);
    core_finish(session);
}

TEST(a_twin_that_was_never_asked_for_is_not_woken)
{
    struct session *session = start();
    struct session *unused = core_open();
    fake.fragile = true;
    die_with_a_twin(sandbox_of(unused));
    ck_assert(core_run_marked(unused, 2, 0).fate == FATE_KEPT);
    core_close(unused);
    core_finish(session);
}

TEST(a_kernel_that_dies_after_every_restore_cannot_keep_a_cell_waiting)
{
    struct session *session = start();
    struct cell cell;
    core_pause(session);
    ck_assert(cell_submit_marked(&cell, session, 2));
    for (int i = 0; i < MANY && cell.execution != NULL; i++) {
        struct sandbox *sandbox = core_reach_chore(session, TASK_RESTORE);
        fake_end_cell(sandbox, 0);
        fake_kernel_died(sandbox, SIGSEGV);
        core_deliver();
    }
    ck_assert(cell.execution == NULL && cell.status == STATUS_CRASHED);
    ck_assert(core_run_marked(session, 3, 1).fate == FATE_RESTORED);
    core_finish(session);
}

TEST(an_interrupt_during_a_rollback_spares_the_next_cell)
{
    struct session *session = start();
    struct cell cell;
    struct cell next;
    crash(&cell, session);
    ck_assert(cell_submit_marked(&next, session, 2));
    core_reach_chore(session, TASK_TAKE_OVER);
    kernel_interrupt(&session->kernel);
    core_settle();
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert(next.execution == NULL && next.status == STATUS_OK);
    core_finish(session);
}

TEST(a_death_between_a_cells_end_and_its_reply_is_told_with_its_losses)
{
    struct session *session = start();
    struct cell cell;
    ck_assert(cell_submit_marked(&cell, session, 2));
    core_settle();
    outside_free_disk_bytes /= 2;
    outside_stalled[LANE_MEASURE] = true;
    fake_end_cell(sandbox_of(session), 0);
    core_deliver();
    fake_kernel_died(sandbox_of(session), SIGKILL);
    core_deliver();
    outside_stalled[LANE_MEASURE] = false;
    core_settle();
    ck_assert(cell.status == STATUS_OK && cell.fate == FATE_ROLLED_BACK);
    ck_assert_str_eq(cell.lost, "[\"thread\"]");
    ck_assert_str_eq(core_run_marked(session, 3, 2).lost, "");
    core_finish(session);
}

static const char *const rubbish[] = { NULL, "", "[]", "{", "{\"lost\":[\"\xff\"]}" };

TEST_EACH(a_restore_that_fails_leaves_none_of_its_work, LENGTH(rubbish))
{
    struct session *session = start();
    struct cell cell;
    core_pause(session);
    ck_assert(cell_submit_marked(&cell, session, 2));
    fake_fail_chore(core_reach_chore(session, TASK_RESTORE), rubbish[run]);
    core_settle();
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert(cell.fate == FATE_RESET && cell.count == 1 && fake_findings[2].variables == 0);
    assert_mentions(cell.notice, "could not be restored");
    ck_assert_int_eq(core_count_files(session, "saves"), 0);
    core_finish(session);
}

TEST_EACH(a_restore_that_crashes_is_tried_again_a_few_times, 2)
{
    struct session *session = start();
    struct cell cell;
    core_pause(session);
    ck_assert(cell_submit_marked(&cell, session, 2));
    for (int i = 0; i < RECOVERY_ATTEMPTS - run; i++)
        fake_kernel_died(core_reach_chore(session, TASK_RESTORE), SIGSEGV);
    core_settle();
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert(cell.fate == (run == 1 ? FATE_RESTORED : FATE_RESET));
    ck_assert_uint_eq(fake_findings[2].variables, run == 1);
    core_finish(session);
}

TEST(only_so_many_lost_names_are_kept_and_only_plain_ones)
{
    struct session *session = start();
    OWNED_BUFFER answer = { 0 };
    buffer_puts(&answer, "{\"lost\":[1,null,{},\"");
    put_repeated(&answer, 'A', 300);
    for (int i = 0; i < 1500; i++)
        buffer_printf(&answer, "\",\"v%04d", i);
    buffer_puts(&answer, "\"]}");

    fake_kernel_died(sandbox_of(session), SIGKILL);
    struct answer ready;
    core_deliver();
    kernel_wait_ready(&session->kernel, answer_await(&ready));
    fake_fail_chore(core_reach_chore(session, TASK_TAKE_OVER), buffer_slice(&answer).data);
    core_settle();
    ck_assert_uint_eq(json_object_size(session->kernel.recovery.lost), 1000);
    struct cell next = core_run_marked(session, 2, 1);
    assert_mentions(next.lost, "[\"v0000\",\"v0001\",");
    core_finish(session);
}
