/* Clients, sandboxes, workers and the clock all act in a random order. */
#include <signal.h>
#include <sys/wait.h>

#include "server/limits.h"
#include "tests/unit/observer.h"

enum { CLIENTS = 3, CELLS = 6, ANSWERS = 6, STEPS = 3000 };

static struct client {
    struct session *session;
    struct task {
        struct cell cell;
        struct client *client;
        bool is_command, stop_asked;
    } tasks[CELLS];
    uint64_t last_count;
    bool told_of_reset;
    struct observer observer;
} clients[CLIENTS];

static struct answer answers[ANSWERS];
static bool hostile;

static void check_outcome(struct cell *cell)
{
    const struct task *task = CONTAINER_OF(cell, struct task, cell);
    struct client *client = task->client;
    observer_answered(&client->observer, cell);
    if (!hostile)
        ck_assert_msg(strstr(cell->message, "broke the protocol") == NULL, "%s", cell->message);
    ck_assert((cell->status == STATUS_OK) == (cell->message[0] == '\0'));
    ck_assert_msg(task->stop_asked || strstr(cell->message, "on request") == NULL,
                  "a stop hit the wrong one");
    if (task->is_command) {
        ck_assert(cell->count == 0 && (cell->status != STATUS_OK || cell->exit_code == 0));
        return;
    }
    ck_assert(cell->status != STATUS_OK || cell->count > 0);

    client->told_of_reset |= cell->fate != FATE_KEPT;
    if (cell->count > 0) {
        ck_assert_msg(cell->count == client->last_count + 1 || client->told_of_reset,
                      "the variables were lost, and no reply said so");
        client->last_count = cell->count;
        client->told_of_reset = cell->fate != FATE_KEPT;
    }
    if (client->session->one_shot)
        session_end(client->session, "it was made for one cell", 0, NULL);
}

/* NULL if all are waiting. */
static struct waiter *spare_waiter(void)
{
    struct answer *answer = &answers[random_below(ANSWERS)];
    return answer->done || answer->waiter.done == NULL ? answer_await(answer) : NULL;
}

static void submit(struct client *client, struct task *task)
{
    static const char large[600 * KIB];
    struct slice code = { large, random_below(20) == 0 ? sizeof large : 4 };
    if (task->cell.execution != NULL)
        return;
    *task = (struct task){ .client = client,
                           .is_command = !client->session->one_shot && random_below(3) == 0 };
    if (task->is_command ? command_submit(&task->cell, client->session)
                         : cell_submit(&task->cell, client->session, code)) {
        task->cell.then = check_outcome;
        observer_submitted(&client->observer, task->cell.execution);
    }
}

static void leave(struct client *client)
{
    if (client->session != NULL) {
        session_end(client->session, "it was deleted", 0, NULL);
        observer_finish(&client->observer);
        session_unref(client->session);
    }
    memset(client, 0, sizeof *client);
}

static void replace_session(struct client *client)
{
    leave(client);
    client->session = core_create(random_below(6) == 0);
    if (client->session == NULL)
        return;
    observer_start(&client->observer, client->session);
    if (client->session->one_shot)
        submit(client, &client->tasks[0]);
}

static void cancel(struct task *task)
{
    task->stop_asked = true;
    session_stop(task->cell.execution, STOP_INTERRUPT);
}

static void interrupt(struct client *client)
{
    for (int i = 0; i < CELLS; i++)
        client->tasks[i].stop_asked |= !client->tasks[i].is_command;
    kernel_interrupt(&client->session->kernel);
}

static void make_request(struct session *session, struct waiter *waiter)
{
    OWNED_JSON patch = json_pack("{s:{s:i,s:i}}", "limits", "disk_mb", 1 + (int)random_below(200),
                                 "cpus", 1 + (int)random_below(2));
    switch (random_below(8)) {
    case 0:
        session_end(session, "it was deleted", 0, waiter);
        break;
    case 1:
    case 2:
        kernel_restart(&session->kernel, waiter);
        break;
    case 3:
        session_wait_open(session, waiter);
        break;
    case 4:
        disk_count(session, waiter);
        break;
    default:
        session_change(session, patch, waiter);
    }
}

static void client_acts(struct client *client)
{
    struct session *session = client->session;
    if (session == NULL || session->phase == SESSION_ENDED) {
        replace_session(client);
        return;
    }
    struct task *task = &client->tasks[random_below(CELLS)];
    struct waiter *waiter;
    size_t choice = random_below(16);
    if (random_below(2) == 0)
        observer_acts(&client->observer);
    if (choice > 13 && task->cell.execution != NULL)
        cancel(task);
    else if (session->one_shot)
        return; /* Nobody knows its id. */
    else if (choice == 1)
        interrupt(client);
    else if (choice < 5 && (waiter = spare_waiter()) != NULL)
        make_request(session, waiter);
    else
        submit(client, task);
}

static void misbehave(struct sandbox *sandbox)
{
    static const char zeros[40];
    uint32_t streams[] = { sandbox->kernel, sandbox->cell, sandbox->commands[0].stream,
                           (uint32_t)random_below(6) };
    uint32_t stream = streams[random_below(LENGTH(streams))];
    if (random_below(3) == 0)
        fake_send_end(sandbox, stream, (unsigned)random_below(16), 0);
    else
        fake_send(sandbox, stream, 1 + (unsigned)random_below(MESSAGE_TYPE_COUNT - 1),
                  (struct slice){ zeros, 8 * random_below(4) });
}

static void command_acts(struct sandbox *sandbox, size_t slot)
{
    static const int wait_statuses[] = { 0, 0, W_EXITCODE(255, 0), SIGKILL };
    fake_command_prints(sandbox, slot, "line\n");
    if (random_below(3) == 0)
        fake_end_command(sandbox, slot, random_below(10) == 0 ? END_TIMED_OUT : 0,
                         wait_statuses[random_below(LENGTH(wait_statuses))]);
}

static void sandbox_acts(struct sandbox *sandbox)
{
    switch (random_below(40)) {
    case 0:
        fake_fail(sandbox);
        break;
    case 1:
        fake_hang_up(sandbox);
        break;
    case 2:
        fake_reap_kernel(sandbox, SIGKILL);
        break;
    case 3:
    case 4:
    case 5:
        fake_kernel_died(sandbox, SIGSEGV);
        break;
    case 6:
    case 7:
        if (hostile)
            misbehave(sandbox);
        break;
    default:
        fake_ready(sandbox);
        fake_start(sandbox);
        fake_print(sandbox, "text");
        if (random_below(2) == 0)
            fake_end_cell(sandbox, random_below(10) == 0 ? END_TIMED_OUT : 0);
        for (size_t slot = 0; slot < FAKE_COMMANDS; slot++)
            command_acts(sandbox, slot);
        fake_vanish(sandbox);
    }
}

static void surroundings_change(void)
{
    static const int64_t waits_ms[] = { 5, 50, 50, 600, 1000, 12000, 130000, 1000000 };
    const struct session *hog = clients[random_below(CLIENTS)].session;
    static char hog_id[SESSION_ID_DIGITS + 1];
    outside_pass_ms(waits_ms[random_below(1 + random_below(LENGTH(waits_ms)))]);
    fake.refuses_limits = random_below(20) == 0;
    fake.exhausted = random_below(20) == 0;
    if (hog != NULL && random_below(3) == 0) {
        fake.disk_hog = strcpy(hog_id, hog->id);
        fake.deleted_bytes = (int64_t)(random_below(random_below(5) == 0 ? 20000 : 400) * MIB);
        outside_free_disk_bytes -= 300 * (int64_t)MIB;
    }
}

static void take_step(void)
{
    size_t choice = random_below(20);
    if (choice < 3) {
        client_acts(&clients[random_below(CLIENTS)]);
    } else if (choice < 8) {
        list_for_each (sandbox, &fake.sandboxes, struct sandbox, node)
            if (!core_is_bystander(sandbox) && random_below(2) == 0)
                sandbox_acts(sandbox);
    } else if (choice < 13) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++)
            if (random_below(3) > 0)
                outside_step_lane(lane);
    } else if (choice < 19) {
        outside_turn();
    } else {
        surroundings_change();
    }
}

static bool anyone_waits(void)
{
    bool waits = false;
    for (int i = 0; i < CLIENTS * CELLS; i++)
        waits |= clients[i / CELLS].tasks[i % CELLS].cell.execution != NULL;
    for (int i = 0; i < ANSWERS; i++)
        waits |= answers[i].waiter.done != NULL && !answers[i].done;
    return waits;
}

TEST_EACH(in_any_order_of_events_all_are_answered_and_nothing_is_left, 40)
{
    random_seed(run);
    hostile = run % 2 == 1;
    limits.pool = run % 3;
    limits.max_queued = limits.max_commands = 2;
    if (run % 5 == 0)
        limits.max_event_bytes = limits.max_cell_display_bytes = 4 * KIB;
    core_start();
    for (int step = 0; step < STEPS; step++)
        take_step();

    /* Even if no sandbox ever says another word. */
    for (int i = 0; i < 100 && anyone_waits(); i++)
        core_pass_ms(130000);
    ck_assert(!anyone_waits());

    for (int i = 0; i < CLIENTS; i++)
        leave(&clients[i]);
    core_stop();
}
