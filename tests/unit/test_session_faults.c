/* A sandbox that fails or lies costs its own session a kernel, and nobody else anything. */
#include <endian.h>
#include <signal.h>

#include "server/limits/limits.h"
#include "tests/unit/core.h"

enum { LONG_AFTER_MS = 200000 };

/* One that recovers nothing, so that each loss of a kernel shows as a reset. */
static struct session *start(void)
{
    limits.pool = 0;
    core_start();
    struct session *session = core_open();
    session->settings.recovers = false;
    return session;
}

static void finish(struct session *session)
{
    core_run_whole(session);
    core_finish(session);
}

static void assert_ended(const struct cell *cell, enum execution_status status, const char *why)
{
    ck_assert(cell->execution == NULL);
    ck_assert_msg(cell->status == status, "status %d: %s", cell->status, cell->message);
    assert_mentions(cell->message, why);
}

enum target { ON_CELL, ON_KERNEL, ON_UNKNOWN };

static const struct breach {
    enum target target;
    unsigned type;
    uint32_t length; /* Of a body of zeros. */
    const char *why;
} breaches[] = {
    { ON_CELL, MESSAGE_TYPE_COUNT, 0, "a malformed frame" },
    { ON_CELL, MESSAGE_TEXT, LINK_FRAME_BYTES + 1, "a malformed frame" },
    { ON_CELL, MESSAGE_TEXT, 23, "a malformed message" },
    { ON_CELL, MESSAGE_TEXT, 25, "a malformed message" },
    { ON_CELL, MESSAGE_DISPLAY, 8, "a malformed message" },
    { ON_CELL, MESSAGE_FAILURE, 8, "a malformed message" },
    { ON_CELL, MESSAGE_ARTIFACT, 8, "a malformed message" },
    { ON_CELL, MESSAGE_DROPPED, 8, "a malformed message" },
    { ON_CELL, MESSAGE_END, 8, "a malformed message" },
    { ON_CELL, MESSAGE_END, 25, "an oversized message" },
    { ON_CELL, MESSAGE_ARTIFACT, 5000, "an oversized message" },
    { ON_CELL, MESSAGE_CREDIT, 3, "malformed credit" },
    { ON_CELL, MESSAGE_EXECUTE, 0, "out of turn" },
    { ON_CELL, MESSAGE_DONE, 0, "out of turn" },
    { ON_CELL, MESSAGE_KERNEL_GONE, 0, "out of turn" },
    { ON_KERNEL, MESSAGE_KERNEL_READY, 0, "out of turn" },
    { ON_KERNEL, MESSAGE_END, 24, "out of turn" },
    { ON_KERNEL, MESSAGE_KERNEL_GONE, 9, "an oversized message" },
    { ON_KERNEL, MESSAGE_KERNEL_GONE, 4, "a malformed message" },
    { ON_UNKNOWN, MESSAGE_TEXT, 24, "out of turn" },
};

TEST_EACH(a_breach_of_the_protocol_crashes_the_cell_and_keeps_its_output, LENGTH(breaches))
{
    const struct breach *breach = &breaches[run];
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    fake_print(sandbox, "so far");
    core_deliver();

    uint32_t streams[] = { sandbox->cell, sandbox->kernel, 99 };
    struct link_header header = { htole32(breach->length), htole32(streams[breach->target]),
                                  htole16((uint16_t)breach->type), 0 };
    OWNED_BUFFER frame = { 0 };
    buffer_append(&frame, &header, sizeof header);
    put_repeated(&frame, 0, breach->length);
    fake_send_raw(sandbox, buffer_slice(&frame));
    core_deliver();

    assert_ended(&cell, STATUS_CRASHED, breach->why);
    ck_assert(cell.fate == FATE_RESET && sandbox->gone != NULL);
    ck_assert_str_eq(cell.output, "so far");
    finish(session);
}

TEST(output_after_the_end_costs_the_sandbox_but_not_the_reply)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    fake_send_end(sandbox, sandbox->cell, 0, 0);
    fake_print(sandbox, "late");
    core_deliver();
    assert_ended(&cell, STATUS_OK, "");
    ck_assert_str_eq(cell.output, "");
    ck_assert(sandbox->gone != NULL);
    ck_assert(core_run_whole(session) == FATE_RESET);
    finish(session);
}

TEST(an_init_that_hangs_up_crashes_the_cell_and_the_queue_goes_on)
{
    struct session *session = start();
    struct cell first;
    struct cell second;
    struct sandbox *sandbox = core_run(&first, session);
    ck_assert(cell_submit(&second, session, slice_of("next")));
    fake_hang_up(sandbox);
    core_settle();
    assert_ended(&first, STATUS_CRASHED, "its init process ended");
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    assert_ended(&second, STATUS_OK, "");
    ck_assert_uint_eq(second.count, 1);
    finish(session);
}

TEST(an_init_that_never_answers_is_killed_after_the_timeout)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    core_pass_ms(seconds_to_ms(limits.timeout_s + limits.grace_s));
    ck_assert(cell.execution != NULL);
    core_pass_ms(LONG_AFTER_MS);
    assert_ended(&cell, STATUS_TIMEOUT, "The kernel was reset");
    ck_assert(sandbox->gone != NULL);
    finish(session);
}

TEST(an_init_that_ignores_a_stop_is_killed_before_the_timeout)
{
    struct session *session = start();
    struct cell cell;
    core_run(&cell, session);
    kernel_interrupt(&session->kernel);
    core_pass_ms(seconds_to_ms(limits.timeout_s / 2));
    assert_ended(&cell, STATUS_INTERRUPTED, "The kernel was reset");
    finish(session);
}

TEST(an_init_that_reports_a_death_by_halves_is_killed)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    fake_send_end(sandbox, sandbox->cell, END_KERNEL_DIED, SIGSEGV);
    core_deliver();
    core_pass_ms(LONG_AFTER_MS);
    ck_assert(cell.execution == NULL && cell.status != STATUS_OK && cell.fate == FATE_RESET);
    finish(session);
}

static void ignore(struct watch *watch, uint32_t events)
{
}

/* Starts a cell whose code is too large for a stream's window, in an init that reads nothing. */
static struct sandbox *run_unread(struct cell *cell, struct session *session)
{
    static const char code[2 * MIB];
    struct sandbox *sandbox = sandbox_of(session);
    watch_start(&sandbox->link.watch, sandbox->link.fd, EPOLLIN, ignore);
    ck_assert(cell_submit(cell, session, (struct slice){ code, sizeof code }));
    core_deliver();
    return sandbox;
}

static void send_unreading(struct sandbox *sandbox, uint32_t stream, unsigned type, uint32_t length)
{
    struct {
        struct link_header header;
        char zeros[24];
    } frame = { { htole32(length), htole32(stream), htole16((uint16_t)type), 0 }, { 0 } };
    fake_send_raw(sandbox, (struct slice){ (char *)&frame, sizeof frame.header + length });
    core_deliver();
}

TEST(an_init_that_ends_a_cell_without_reading_it_is_killed)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = run_unread(&cell, session);
    send_unreading(sandbox, cell.execution->stream, MESSAGE_END, 24);
    ck_assert(sandbox->gone != NULL);
    ck_assert(cell.execution == NULL && cell.fate == FATE_RESET);
    finish(session);
}

TEST(an_init_that_never_reads_cannot_pile_up_code_by_losing_kernels)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = run_unread(&cell, session);
    for (int i = 0; i < 20 && sandbox->gone == NULL; i++) {
        send_unreading(sandbox, sandbox->kernel, MESSAGE_KERNEL_GONE, 8);
        if (cell.execution == NULL && sandbox->gone == NULL)
            run_unread(&cell, session);
        send_unreading(sandbox, sandbox->kernel, MESSAGE_KERNEL_READY, 0);
    }
    ck_assert_msg(sandbox->gone != NULL, "twenty unread copies of the code are still queued");
    kernel_interrupt(&session->kernel);
    finish(session);
}

TEST(a_kernel_that_dies_in_a_cell_is_replaced_in_the_same_sandbox)
{
    struct session *session = start();
    struct cell cell;
    struct sandbox *sandbox = core_run(&cell, session);
    fake_reap_kernel(sandbox, SIGSEGV);
    fake_kernel_died(sandbox, SIGSEGV);
    core_deliver();
    assert_ended(&cell, STATUS_CRASHED, "signal 11");
    ck_assert(cell.fate == FATE_RESET && core_run_whole(session) == FATE_KEPT);
    ck_assert_ptr_eq(sandbox_of(session), sandbox);
    finish(session);
}

TEST(a_kernel_killed_for_memory_says_so_only_for_that_cell)
{
    struct session *session = start();
    const enum execution_status expected[] = { STATUS_OUT_OF_MEMORY, STATUS_CRASHED };
    for (size_t i = 0; i < LENGTH(expected); i++) {
        struct cell cell;
        struct sandbox *sandbox = core_run(&cell, session);
        sandbox->refusals.memory_kills = 1;
        fake_kernel_died(sandbox, SIGKILL);
        core_deliver();
        assert_ended(&cell, expected[i], "The kernel was reset");
    }
    finish(session);
}

TEST_EACH(a_death_between_cells_is_told_once_if_there_were_variables, 2)
{
    bool used = run == 1;
    struct session *session = start();
    if (used)
        core_run_whole(session);
    fake_kernel_died(sandbox_of(session), SIGKILL);
    core_deliver();
    ck_assert(core_run_whole(session) == (used ? FATE_RESET : FATE_KEPT));
    ck_assert(core_run_whole(session) == FATE_KEPT);
    finish(session);
}

TEST(a_cell_that_crosses_its_kernels_death_runs_in_the_next_one)
{
    struct session *session = start();
    core_run_whole(session);
    fake_kernel_died(sandbox_of(session), SIGKILL);
    ck_assert(core_run_whole(session) == FATE_RESET);
    ck_assert_uint_eq(session->kernel.count, 1);
    finish(session);
}

enum start_fault { SANDBOX_FAILS, KERNEL_FAILS, KERNEL_DIES, INIT_DIES, SILENCE, START_FAULTS };

static void spoil_start(struct sandbox *sandbox, enum start_fault fault)
{
    if (fault != SANDBOX_FAILS)
        fake_start(sandbox);
    if (fault == KERNEL_DIES)
        fake_reap_kernel(sandbox, SIGKILL);
    else if (fault == INIT_DIES)
        fake_hang_up(sandbox);
    else if (fault == SILENCE)
        outside_pass_ms(LONG_AFTER_MS);
    else
        fake_fail(sandbox);
    core_deliver();
}

TEST_EACH(a_create_is_refused_after_three_failed_starts, START_FAULTS)
{
    struct session *other = start();
    struct session *session = core_create(false);
    struct answer opened;
    session_wait_open(session, answer_await(&opened));
    core_deliver();
    for (int i = 0; i < 3; i++) {
        ck_assert(!opened.done);
        spoil_start(sandbox_of(session), run);
    }
    ck_assert(opened.done && !opened.ok && opened.err.kind == ERROR_UNAVAILABLE);
    ck_assert_int_eq(session->phase, SESSION_ENDED);
    core_close(session);
    finish(other);
}

TEST_EACH(a_session_outlives_kernels_that_cannot_start, START_FAULTS)
{
    struct session *session = start();
    struct cell cell;
    fake_hang_up(sandbox_of(session));
    core_deliver();
    ck_assert(cell_submit(&cell, session, slice_of("code")));
    core_deliver();
    for (int i = 0; i < 3; i++)
        spoil_start(sandbox_of(session), run);
    assert_ended(&cell, STATUS_CRASHED, "no kernel could be started");
    finish(session);
}

TEST(a_cell_after_failed_starts_that_nobody_waited_for_gets_a_fresh_try)
{
    struct session *session = start();
    struct cell cell;
    fake_hang_up(sandbox_of(session));
    core_deliver();
    ck_assert(cell_submit(&cell, session, slice_of("code")));
    core_deliver();
    spoil_start(sandbox_of(session), SANDBOX_FAILS);
    spoil_start(sandbox_of(session), SANDBOX_FAILS);
    kernel_interrupt(&session->kernel);
    spoil_start(sandbox_of(session), SANDBOX_FAILS);
    finish(session);
}

TEST(a_pooled_sandbox_that_died_is_not_handed_out)
{
    limits.pool = 1;
    core_start();
    outside_pass_ms(2000);
    core_settle();
    struct sandbox *pooled = list_last(&fake.sandboxes, struct sandbox, node);
    ck_assert(!core_is_bystander(pooled));
    OWNED_STRING folder = xstrdup(pooled->folder);
    fake_kernel_died(pooled, SIGKILL);
    core_deliver();
    struct session *session = core_open();
    ck_assert_str_ne(session->id, folder);
    finish(session);
}
