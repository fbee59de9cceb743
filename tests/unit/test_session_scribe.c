/* When ended executions reach the store. */
#include "server/limits/limits.h"
#include "server/store/journal.h"
#include "tests/unit/core.h"

enum { LONG_ENOUGH_MS = 5 };

static bool count_entry(const struct journal_entry *entry, void *count)
{
    ++*(int *)count;
    return true;
}

static int count_stored(const struct session *session)
{
    int count = 0;
    struct error err;
    ck_assert_msg(journal_read(session->id, 0, count_entry, &count, &err), "%s", err.message);
    return count;
}

/* With one cell just stored. */
static struct session *start(void)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_open();
    core_run_whole(session);
    ck_assert_int_eq(count_stored(session), 0);
    core_pass_ms(LONG_ENOUGH_MS);
    ck_assert_int_eq(count_stored(session), 1);
    return session;
}

TEST(cells_in_quick_succession_are_stored_together_a_moment_later)
{
    struct session *session = start();
    core_run_whole(session);
    core_run_whole(session);
    ck_assert_int_eq(count_stored(session), 1);
    core_pass_ms(LONG_ENOUGH_MS);
    ck_assert_int_eq(count_stored(session), 3);
    ck_assert(list_empty(&session->recent));
    core_finish(session);
}

TEST(a_cell_that_has_a_stand_in_does_not_wait)
{
    struct session *session = start();
    struct session *other = core_open();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    core_pass_ms(100);
    core_run_whole(other);
    fake_end_cell(sandbox, 0);
    core_settle();
    ck_assert_int_eq(count_stored(session), 2);
    core_close(other);
    core_finish(session);
}

TEST(a_large_cell_does_not_wait)
{
    struct session *session = start();
    OWNED_BUFFER code = { 0 };
    struct cell cell;
    put_repeated(&code, '#', 64 * KIB);
    ck_assert(cell_submit(&cell, session, buffer_slice(&code)));
    core_settle();
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert_int_eq(count_stored(session), 2);
    core_finish(session);
}

TEST(no_cell_waits_while_the_budget_is_tight)
{
    struct session *session = start();
    struct charge held = { 0 };
    budget_set(&held, (size_t)limits.max_buffered_bytes * 3 / 4);
    core_run_whole(session);
    ck_assert_int_eq(count_stored(session), 2);
    budget_set(&held, 0);
    core_finish(session);
}

TEST(a_cell_that_cannot_be_stored_takes_no_other_with_it)
{
    struct session *session = start();
    core_run_whole(session);
    struct cell clashing = core_run_marked(session, 1, 0);
    core_run_whole(session);

    struct error err;
    ck_assert(journal_append(&(struct journal_entry){ "other", clashing.id, 1, BYTES("x") }, &err));
    core_pass_ms(LONG_ENOUGH_MS);
    ck_assert_int_eq(count_stored(session), 3);
    ck_assert(journal_forget("other", &err));
    core_finish(session);
}
