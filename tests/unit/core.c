#include "tests/unit/core.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/limits/budget.h"
#include "server/limits/limits.h"
#include "server/session/pause.h"
#include "server/session/shutdown.h"
#include "server/store/state.h"
#include "server/store/store.h"

enum { QUIET_TURNS = 12, YEAR_S = 365 * 86400 };

static struct {
    struct session *session;
    struct sandbox *sandbox;
    struct cell cell;
} bystander;

static int descriptors_at_start;

static void on_answer(struct waiter *waiter, const struct error *err)
{
    struct answer *answer = CONTAINER_OF(waiter, struct answer, waiter);
    ck_assert_msg(!answer->done, "answered twice");
    answer->done = true;
    answer->ok = err == NULL;
    if (err != NULL)
        answer->err = *err;
    if (answer->then != NULL)
        answer->then(answer);
}

struct waiter *answer_await(struct answer *answer)
{
    *answer = (struct answer){ .waiter.done = on_answer };
    return &answer->waiter;
}

void cell_copy_outcome(struct cell *cell, const struct execution *execution)
{
    struct rendered rendered;
    transcript_render(&execution->transcript, execution->count, 1000, &rendered);
    snprintf(cell->output, sizeof cell->output, "%s",
             buffer_slice(&rendered.streams[TEXT_STDOUT]).data);
    snprintf(cell->message, sizeof cell->message, "%s",
             buffer_slice(&execution->error[ERROR_MESSAGE].head).data);
    snprintf(cell->lost, sizeof cell->lost, "%s", buffer_slice(&execution->lost).data);
    snprintf(cell->notice, sizeof cell->notice, "%s",
             buffer_slice(&rendered.streams[TEXT_STDERR]).data);
    rendered_drop(&rendered);
    cell->status = execution->status;
    cell->count = execution->count;
    cell->fate = execution->fate;
    cell->died = execution_died(execution);
    cell->exit_code = execution->exit_code;
    memcpy(cell->id, execution->id, sizeof cell->id);
}

static void on_cell_done(struct execution *execution)
{
    struct cell *cell = execution->request.context;
    ck_assert_msg(cell->execution == execution, "done twice, or from within session_execute");
    cell_copy_outcome(cell, execution);
    cell->execution = NULL;
    execution_unref(execution);
    if (cell->then != NULL)
        cell->then(cell);
}

static bool submit(struct cell *cell, struct session *session, enum execution_kind kind,
                   struct slice code, double timeout_s)
{
    OWNED_JSON argv = json_pack("[s]", "program");
    const struct execution_request request = {
        .kind = kind,
        .argv = kind == EXECUTION_COMMAND ? argv : NULL,
        .input = slice_of(""),
        .code = code,
        .timeout_s = timeout_s,
        .max_output_chars = 1000,
        .done = on_cell_done,
        .context = cell,
    };
    struct error err;
    *cell = (struct cell){ 0 };
    cell->execution = session_execute(session, &request, &err);
    return cell->execution != NULL;
}

bool cell_submit(struct cell *cell, struct session *session, struct slice code)
{
    return submit(cell, session, EXECUTION_CELL, code, limits.timeout_s);
}

bool cell_submit_marked(struct cell *cell, struct session *session, uint64_t mark)
{
    OWNED_STRING code = xasprintf("%" PRIu64, mark);
    return cell_submit(cell, session, slice_of(code));
}

bool command_submit(struct cell *command, struct session *session)
{
    return submit(command, session, EXECUTION_COMMAND, slice_of("program"), limits.timeout_s);
}

struct sandbox *sandbox_of(const struct session *session)
{
    return session->guest != NULL ? session->guest->sandbox : NULL;
}

static void oblige(struct sandbox *sandbox)
{
    fake_start(sandbox);
    fake_ready(sandbox);
    if (sandbox->cell_count == 0)
        fake_end_cell(sandbox, 0);
    if (sandbox->end_asked)
        fake_kernel_died(sandbox, SIGKILL);
    fake_vanish(sandbox);
}

static void run_until_quiet(bool obliging)
{
    for (int quiet = 0; quiet < QUIET_TURNS; quiet++) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            while (outside_step_lane(lane))
                quiet = 0;
        if (obliging)
            list_for_each (sandbox, &fake.sandboxes, struct sandbox, node)
                oblige(sandbox);
        outside_turn();
    }
}

void core_deliver(void)
{
    run_until_quiet(false);
}

void core_settle(void)
{
    run_until_quiet(true);
}

void core_pass_ms(int64_t duration_ms)
{
    outside_pass_ms(duration_ms);
    core_deliver();
}

static struct session *create(const char *name, bool one_shot)
{
    struct error err;
    OWNED_SETTINGS settings = settings_default();
    settings.recovers = !one_shot;
    settings.name = name != NULL ? xstrdup(name) : NULL;
    struct session *session = session_create("tenant", BY_SERVER, &settings, one_shot, &err);
    return session != NULL ? session_ref(session) : NULL;
}

struct session *core_create(bool one_shot)
{
    return create(NULL, one_shot);
}

struct session *core_open(void)
{
    return core_open_named(NULL);
}

struct session *core_open_named(const char *name)
{
    struct session *session = create(name, false);
    ck_assert(session != NULL);
    core_settle();
    ck_assert_int_eq(session->phase, SESSION_OPEN);
    return session;
}

void core_close(struct session *session)
{
    session_end(session, BY_SERVER, "it was deleted", 0, NULL);
    session_unref(session);
}

struct sandbox *core_run(struct cell *cell, struct session *session)
{
    ck_assert(cell_submit(cell, session, slice_of("code")));
    core_settle();
    ck_assert(sandbox_of(session) != NULL && sandbox_of(session)->cell != 0);
    return sandbox_of(session);
}

enum fate core_run_whole(struct session *session)
{
    struct cell cell;
    fake_end_cell(core_run(&cell, session), 0);
    core_settle();
    ck_assert(cell.execution == NULL);
    ck_assert_msg(cell.status == STATUS_OK, "%s", cell.message);
    return cell.fate;
}

struct cell core_run_marked(struct session *session, uint64_t mark, uint64_t found)
{
    struct cell cell;
    ck_assert(cell_submit_marked(&cell, session, mark));
    core_settle();
    ck_assert(fake_findings[mark].begun);
    ck_assert_uint_eq(fake_findings[mark].variables, found);
    fake_end_cell(sandbox_of(session), 0);
    core_settle();
    ck_assert_msg(cell.execution == NULL && cell.status == STATUS_OK, "%s", cell.message);
    return cell;
}

struct sandbox *core_reach_chore(struct session *session, enum fake_task task)
{
    for (int step = 0;; step++) {
        ck_assert_msg(step < 20, "no kernel was given the chore %d", task);
        core_deliver();
        struct sandbox *sandbox = sandbox_of(session);
        if (sandbox != NULL && sandbox->python.task == task)
            return sandbox;
        if (sandbox != NULL)
            oblige(sandbox);
    }
}

void core_pause(struct session *session)
{
    struct answer paused;
    pause_begin(session, BY_SERVER, PAUSE_ASKED, answer_await(&paused));
    core_settle();
    ck_assert_msg(paused.ok, "%s", paused.err.message);
    ck_assert(session->paused && session->guest == NULL);
}

void core_live_earlier(void (*life)(void))
{
    pid_t pid = fork();
    if (pid == 0) {
        loop_init();
        life();
        _exit(0);
    }
    int status;
    ck_assert(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

static int count_entries(const char *path)
{
    int count = 0;
    OWNED_DIR dir = dir_open(AT_FDCWD, path);
    ck_assert(dir != NULL);
    while (dir_next(dir) != NULL)
        count++;
    return count;
}

int core_count_files(const struct session *session, const char *folder)
{
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/%s", session->id, folder);
    return count_entries(path);
}

bool core_is_bystander(const struct sandbox *sandbox)
{
    return sandbox == bystander.sandbox;
}

void core_start(void)
{
    struct error err;
    struct answer proof;
    templates.details[0].pool = limits.pool;
    templates.backends[ISOLATION_NAMESPACES] = &fake_backend;
    if (mkdir(STATE_SESSIONS, 0700) == 0)
        ck_assert(mkdir(STATE_INCOMING, 0700) == 0 &&
                  close(open(STATE_DATABASE, O_CREAT, 0600)) == 0);
    ck_assert_msg(store_open(&err), "%s", err.message);
    ck_assert_msg(sessions_start(answer_await(&proof), &err), "%s", err.message);
    descriptors_at_start = count_entries("/proc/self/fd");
    core_settle();
    ck_assert(proof.ok);

    struct session *earlier = session_find_named("tenant", "bystander");
    if (earlier != NULL)
        session_end(earlier, BY_SERVER, "it was deleted", 0, NULL);
    bystander.session = core_open_named("bystander");
    ck_assert(submit(&bystander.cell, bystander.session, EXECUTION_CELL, slice_of("wait"), YEAR_S));
    core_settle();
    bystander.sandbox = sandbox_of(bystander.session);
}

static bool any_history_is_stored(void)
{
    OWNED_STATEMENT row = store_query(STORE_HISTORY,
                                      "SELECT 1 FROM executions UNION ALL SELECT 1 FROM totals "
                                      "UNION ALL SELECT 1 FROM unfinished",
                                      "");
    return statement_next(&row);
}

void core_dismiss_bystander(void)
{
    if (bystander.session == NULL)
        return;
    ck_assert(bystander.cell.execution != NULL);
    fake_end_cell(bystander.sandbox, 0);
    core_settle();
    ck_assert(bystander.cell.execution == NULL && bystander.cell.status == STATUS_OK);
    ck_assert(bystander.cell.fate == FATE_KEPT);
    core_close(bystander.session);
    bystander.session = NULL;
    bystander.sandbox = NULL;
}

void core_stop(void)
{
    core_dismiss_bystander();
    ck_assert(list_empty(sessions_all()));
    shutdown_finish();
    core_settle();
    ck_assert(guests_all_gone() && list_empty(&fake.sandboxes));
    ck_assert_int_eq(count_entries(STATE_SESSIONS), 0);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors_at_start);
    ck_assert_msg(!any_history_is_stored(), "a history outlived its session");
    store_close();

    struct charge held = { 0 };
    struct error err;
    ck_assert_msg(budget_hold(&held, (size_t)limits.max_buffered_bytes, &err), "budget was lost");
}

void core_finish(struct session *session)
{
    core_close(session);
    core_stop();
}
