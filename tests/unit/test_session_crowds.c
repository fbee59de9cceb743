/* The session core with many sessions: its sums stay true, and its work stays bounded. */
#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/fork.h"
#include "server/session/pause.h"
#include "server/session/shutdown.h"
#include "tests/unit/core.h"

enum { CROWD = 240, TICK_MS = 50 };

static void pass_ticks(int duration_ms)
{
    for (int passed_ms = 0; passed_ms < duration_ms; passed_ms += TICK_MS)
        core_pass_ms(TICK_MS);
}

/* Borrowed: a reference of the test's would keep it from coming to rest. */
static struct session *open_unheld(const char *tenant, const char *name)
{
    struct error err;
    OWNED_SETTINGS settings = settings_default();
    settings.name = name != NULL ? xstrdup(name) : NULL;
    struct session *session = session_create(tenant, BY_SERVER, &settings, false, &err);
    ck_assert_msg(session != NULL, "%s", err.message);
    core_settle();
    return session;
}

static void end_all(void)
{
    core_dismiss_bystander();
    for (struct session *left; (left = list_first(sessions_all(), struct session, node)) != NULL;)
        session_end(left, BY_SERVER, "it was deleted", 0, NULL);
    core_stop();
}

static void check_tally(struct tally found, const char *tenant)
{
    struct tally sum = { 0 };
    list_for_each (session, sessions_all(), struct session, node) {
        if (tenant != NULL && strcmp(session->tenant, tenant) != 0)
            continue;
        sum.sessions++;
        sum.live += tally_takes_room(session);
        sum.paused += session->paused || session->pausing;
        sum.memory_mb += tally_takes_room(session) ? tally_memory_mb(&session->settings) : 0;
    }
    ck_assert_int_eq(found.sessions, sum.sessions);
    ck_assert_int_eq(found.live, sum.live);
    ck_assert_int_eq(found.paused, sum.paused);
    ck_assert_int_eq(found.memory_mb, sum.memory_mb);
}

static struct session *any_session(void)
{
    size_t left = random_below((size_t)tally_of_server().sessions + 1);
    list_for_each (session, sessions_all(), struct session, node)
        if (left-- == 0 && session->phase == SESSION_OPEN)
            return session;
    return NULL;
}

static void ignore(struct waiter *waiter, const struct error *err)
{
}

static void change(struct session *session, struct cell *cell, struct waiter *waiter)
{
    struct error err;
    OWNED_JSON smaller = json_pack("{s:{s:i}}", "limits", "memory_mb", 512 + (int)random_below(99));
    *waiter = (struct waiter){ .done = ignore };
    switch (random_below(9)) {
    case 0:
    case 1:
        pause_begin(session, BY_SERVER, PAUSE_ASKED, NULL);
        break;
    case 2:
        (void)session_resume(session, &err);
        break;
    case 3:
        (void)cell_submit(cell, session, slice_of("code"));
        break;
    case 4:
        session_change(session, BY_SERVER, smaller, waiter);
        break;
    case 5:
        (void)fork_begin(session, BY_SERVER, &session->settings, 1,
                         random_below(2) == 0 ? FORK_PAUSED : 0, &err);
        break;
    case 6:
        session_restart(session, BY_SERVER, waiter);
        break;
    case 7:
        if (sandbox_of(session) != NULL)
            fake_hang_up(sandbox_of(session));
        break;
    default:
        session_end(session, BY_SERVER, "it was deleted", 0, NULL);
    }
}

TEST_EACH(the_tally_is_what_a_walk_over_all_sessions_finds, 4)
{
    enum { STEPS = 150 };
    static struct cell cells[STEPS];
    static struct waiter waiters[STEPS];
    random_seed(run);
    limits.idle_timeout_s = 20;
    core_start();
    core_dismiss_bystander();
    for (int step = 0; step < STEPS; step++) {
        struct session *session = any_session();
        if (session != NULL)
            change(session, &cells[step], &waiters[step]);
        else
            open_unheld(random_below(2) == 0 ? "one" : "other", NULL);
        check_tally(tally_of_server(), NULL);

        list_for_each (sandbox, &fake.sandboxes, struct sandbox, node)
            fake_end_cell(sandbox, 0);
        if (random_below(2) == 0)
            core_settle();
        else
            core_pass_ms(1000);
        check_tally(tally_of_server(), NULL);
        check_tally(tally_of_tenant("one"), "one");
    }
    end_all();
}

TEST(kept_files_count_until_they_expire_or_are_deleted)
{
    struct answer deleted;
    core_start();
    struct session *first = open_unheld("one", NULL);
    struct session *second = open_unheld("one", NULL);
    ck_assert_int_eq(tally_of_tenant("one").kept_bytes, 0);
    session_end(first, BY_SERVER, "it is over", clock_wall_ms() + 1000, NULL);
    session_end(second, BY_SERVER, "it is over", clock_wall_ms() + 9000, NULL);
    core_settle();
    int64_t both = tally_of_tenant("one").kept_bytes;
    ck_assert(both > 0 && tally_of_tenant("other").kept_bytes == 0);

    core_pass_ms(2000);
    ck_assert_int_eq(tally_of_tenant("one").kept_bytes, both / 2);
    session_delete("one", BY_SERVER, second->id, answer_await(&deleted));
    ck_assert_int_eq(tally_of_tenant("one").kept_bytes, 0);
    end_all();
}

TEST(a_name_belongs_to_one_tenant_and_is_free_once_its_session_ends)
{
    core_start();
    struct session *ours = open_unheld("one", "name");
    struct session *theirs = open_unheld("other", "name");
    ck_assert(session_find_named("one", "name") == ours);
    ck_assert(session_find_named("other", "name") == theirs);

    session_end(ours, BY_SERVER, "it is over", clock_wall_ms() + 9000, NULL);
    ck_assert(session_find_named("one", "name") == NULL);
    struct session *next = open_unheld("one", "name");
    struct answer deleted;
    session_delete("one", BY_SERVER, ours->id, answer_await(&deleted));
    ck_assert(session_find_named("one", "name") == next);
    end_all();
}

/* Returns the last of them. */
static struct session *open_sleepers(void)
{
    struct session *session = NULL;
    limits.disk_mb = 100;
    core_start();
    core_dismiss_bystander();
    for (int i = 0; i < CROWD; i++) {
        session = open_unheld("tenant", NULL);
        sandbox_of(session)->asleep = true;
    }
    pass_ticks(2500);
    return session;
}

static void start_writing(struct session *session)
{
    sandbox_of(session)->asleep = false;
    fake.disk_hog = session->id;
    fake.deleted_bytes = mb_to_bytes(200);
}

TEST(sleeping_sessions_are_looked_at_a_few_at_a_time_and_none_is_left_out)
{
    struct session *writer = open_sleepers();
    for (int tick = 0; tick < 100; tick++) {
        fake.cpu_readings = 0;
        core_pass_ms(TICK_MS);
        ck_assert_uint_le(fake.cpu_readings, 4);
    }

    start_writing(writer); /* Free space does not fall, as if someone else were deleting. */
    pass_ticks(CROWD / 4 * TICK_MS);
    ck_assert_uint_eq(sandbox_of(writer)->background_kills, 1);
    end_all();
}

TEST(a_sleeper_that_makes_free_space_fall_is_stopped_at_once)
{
    struct session *writer = open_sleepers();
    start_writing(writer);
    outside_free_disk_bytes -= fake.deleted_bytes;
    core_pass_ms(TICK_MS);
    ck_assert_uint_eq(sandbox_of(writer)->background_kills, 1);
    end_all();
}

TEST(a_sleeper_that_is_given_a_cell_is_watched_closely_again)
{
    struct cell cell;
    struct session *writer = open_sleepers();
    struct sandbox *sandbox = core_run(&cell, writer);
    start_writing(writer);
    pass_ticks(300);
    ck_assert(sandbox->stop_asked);
    end_all();
}

TEST(a_cell_keeps_its_head_start_while_a_crowd_keeps_it_from_the_processor)
{
    struct cell cells[4];
    struct sandbox *sandboxes[LENGTH(cells)];
    enum { ENDS, COMPUTES, IS_KEPT_WAITING, SLEEPS };
    core_start();
    for (size_t i = 0; i < LENGTH(cells); i++)
        sandboxes[i] = core_run(&cells[i], open_unheld("tenant", NULL));
    fake_end_cell(sandboxes[ENDS], 0);
    core_settle();
    sandboxes[COMPUTES]->cpu_us += 50000;
    sandboxes[IS_KEPT_WAITING]->cpu_us += 10000;

    pass_ticks(200);
    ck_assert(sandboxes[ENDS]->gives_way && sandboxes[COMPUTES]->gives_way);
    ck_assert(!sandboxes[IS_KEPT_WAITING]->gives_way && !sandboxes[SLEEPS]->gives_way);
    sandboxes[IS_KEPT_WAITING]->cpu_us += 40000;
    pass_ticks(TICK_MS);
    ck_assert(sandboxes[IS_KEPT_WAITING]->gives_way && !sandboxes[SLEEPS]->gives_way);
    pass_ticks(1000);
    ck_assert(sandboxes[SLEEPS]->gives_way);
    end_all();
}

static int count_saving(void)
{
    int count = 0;
    list_for_each (session, sessions_all(), struct session, node)
        count += session->pauses > 0;
    return count;
}

TEST_EACH(a_shutdown_saves_a_few_sessions_at_a_time_and_hung_ones_hold_up_no_other, 2)
{
    enum { SESSIONS = 40, AT_ONCE = 16 };
    bool hung = run == 1;
    core_start();
    core_dismiss_bystander();
    for (int i = 0; i < SESSIONS; i++)
        core_run_whole(open_unheld("tenant", NULL));

    shutdown_begin();
    core_pass_ms(100);
    ck_assert_int_eq(count_saving(), AT_ONCE);
    if (hung) {
        pass_ticks(2500);
        ck_assert_int_eq(count_saving(), SESSIONS);
    }
    for (int ticks = 0; !shutdown_is_over(); ticks++) {
        ck_assert_int_lt(ticks, 10);
        core_settle();
        core_pass_ms(TICK_MS);
    }
    list_for_each (session, sessions_all(), struct session, node)
        ck_assert(session->paused && session->kernel.saves.exists);
    shutdown_finish();
}
