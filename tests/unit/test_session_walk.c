/* Clients, sandboxes, workers and the clock all act in a random order. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/fork.h"
#include "server/session/pause.h"
#include "server/session/shutdown.h"
#include "tests/unit/belief.h"
#include "tests/unit/observer.h"

enum { CLIENTS = 4, CELLS = 6, ANSWERS = 6, STEPS = 3000 };

static struct client {
    struct session *session;
    struct task {
        struct cell cell;
        struct client *client;
        uint64_t mark;
        bool is_command, stop_asked;
    } tasks[CELLS];
    uint64_t last_count;
    bool count_may_jump;
    struct belief belief;
    struct observer observer;

    /* If it was forked, it hears the replies to its parent's cells up to that mark. */
    const struct client *parent;
    uint64_t fork_mark;
    struct session *sibling;
} clients[CLIENTS];

static struct request {
    struct answer answer;
    const struct session *paused; /* If that is what it asks for. */
} requests[ANSWERS];

static uint64_t last_mark;
static bool hostile;
static size_t calm; /* Faults and long waits are so many times rarer. */

static void hear_of_variables(struct client *client, const struct task *task)
{
    if (hostile || client->session->kernel.closed)
        return;
    belief_hear_reply(&client->belief, task->mark, &task->cell);
    for (struct client *child = clients; child < &clients[CLIENTS]; child++)
        if (child->parent == client && task->mark <= child->fork_mark)
            child->belief = client->belief;
}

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

    client->count_may_jump |= cell->fate != FATE_KEPT;
    if (cell->count > 0) {
        ck_assert_msg(cell->count == client->last_count + 1 || client->count_may_jump,
                      "the variables were lost, and no reply said so");
        client->last_count = cell->count;
        client->count_may_jump = cell->fate != FATE_KEPT;
        hear_of_variables(client, task);
    }
    if (client->session->one_shot)
        session_end(client->session, BY_SERVER, "it was made for one cell", 0, NULL);
}

static void on_paused(struct answer *answer)
{
    const struct session *session = CONTAINER_OF(answer, struct request, answer)->paused;
    for (struct client *client = clients; client < &clients[CLIENTS]; client++)
        if (answer->ok && client->session == session &&
            session->kernel.recovery.fate <= FATE_ROLLED_BACK)
            belief_hear_pause(&client->belief);
}

static bool is_waiting(const struct request *request)
{
    return request->answer.waiter.done != NULL && !request->answer.done;
}

static void submit(struct client *client, struct task *task)
{
    static char large[600 * KIB];
    struct slice code = { large, random_below(20) == 0 ? sizeof large : 8 };
    if (task->cell.execution != NULL)
        return;
    snprintf(large, sizeof large, "%" PRIu64, ++last_mark);
    *task = (struct task){ .client = client,
                           .mark = last_mark,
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
        session_end(client->session, BY_SERVER, "it was deleted", 0, NULL);
        observer_finish(&client->observer);
        session_unref(client->session);
    }
    if (client->sibling != NULL)
        core_close(client->sibling);
    for (struct client *child = clients; child < &clients[CLIENTS]; child++)
        child->parent = child->parent != client ? child->parent : NULL;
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

static void fork_for(struct client *parent, struct client *child, struct waiter *waiter)
{
    struct error err = { ERROR_CONFLICT, "" };
    size_t count = 1 + random_below(2);
    if (child != parent) {
        leave(child);
        child->session =
            fork_begin(parent->session, BY_SERVER, &parent->session->settings, count, 0, &err);
    }
    if (child == parent || child->session == NULL) {
        waiter->done(waiter, &err);
        return;
    }
    if (count > 1)
        child->sibling = session_ref(list_last(sessions_all(), struct session, node));
    child->parent = parent;
    child->fork_mark = last_mark;
    child->belief = parent->belief;
    observer_start(&child->observer, session_ref(child->session));
    session_wait_open(child->session, waiter);
    outside_turn(); /* It takes its place among the cells only now. */
}

static void make_request(struct client *client, struct request *request)
{
    struct session *session = client->session;
    struct waiter *waiter = answer_await(&request->answer);
    OWNED_JSON patch = json_pack("{s:{s:i,s:i}}", "limits", "disk_mb", 1 + (int)random_below(200),
                                 "cpus", 1 + (int)random_below(2));
    size_t choice = random_below(14);
    if (session->phase == SESSION_OPENING && choice > 6)
        choice = 3;
    switch (choice) {
    case 0:
        session_end(session, BY_SERVER, "it was deleted", 0, waiter);
        break;
    case 1:
    case 2:
        session_restart(session, BY_SERVER, waiter);
        if (!request->answer.done)
            client->belief.given_up = last_mark;
        break;
    case 3:
        session_wait_open(session, waiter);
        break;
    case 4:
        disk_count(session, waiter);
        break;
    case 5:
    case 6:
        session_change(session, BY_SERVER, patch, waiter);
        break;
    case 7:
    case 8:
        fork_for(client, &clients[random_below(CLIENTS)], waiter);
        break;
    default:
        request->paused = session;
        request->answer.then = on_paused;
        pause_begin(session, BY_SERVER, PAUSE_ASKED, waiter);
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
    struct request *request = &requests[random_below(ANSWERS)];
    size_t choice = random_below(16);
    if (random_below(2) == 0)
        observer_acts(&client->observer);
    if (choice > 13 && task->cell.execution != NULL)
        cancel(task);
    else if (session->one_shot ||
             (session->phase == SESSION_OPENING && session->parent_id[0] != '\0'))
        return; /* Nobody knows its id. */
    else if (choice == 1)
        interrupt(client);
    else if (choice < 5 && !is_waiting(request))
        make_request(client, request);
    else
        submit(client, task);
}

static void misbehave(struct sandbox *sandbox)
{
    static const char zeros[40];
    uint32_t streams[] = { sandbox->kernel, sandbox->cell, sandbox->commands[0].stream,
                           (uint32_t)random_below(6) };
    uint32_t stream = streams[random_below(LENGTH(streams))];
    size_t choice = random_below(6);
    if (choice == 0)
        sandbox->twin = (struct fake_twin){ .exists = true };
    else if (choice == 1)
        fake_fail_chore(sandbox, "{\"lost\":7,\"count\":-1,\"fragile\":true}");
    else if (choice < 4)
        fake_send_end(sandbox, stream, (unsigned)random_below(32), 0);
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
    switch (random_below(40 * calm)) {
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
    case 8:
        fake_twin_died(sandbox);
        break;
    case 9:
        fake_fail_chore(sandbox, random_below(2) == 0 ? NULL : "[rubbish");
        break;
    default:
        if (sandbox->end_asked ||
            (sandbox->cell_count > 0 && sandbox->cell != 0 && random_below(20) == 0))
            fake_kernel_died(sandbox, SIGKILL);
        fake_ready(sandbox);
        fake_start(sandbox);
        fake_print(sandbox, "text");
        if (random_below(2) == 0)
            fake_end_cell(sandbox, random_below(10 * calm) == 0 ? END_TIMED_OUT : 0);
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
    size_t longest = random_below(calm) == 0 ? LENGTH(waits_ms) : 5;
    outside_pass_ms(waits_ms[random_below(1 + random_below(longest))]);
    fake.refuses_limits = random_below(20 * calm) == 0;
    fake.exhausted = random_below(20 * calm) == 0;
    fake.fragile = random_below(3) == 0;
    if (hog != NULL && random_below(3 * calm) == 0) {
        fake.disk_hog = strcpy(hog_id, hog->id);
        fake.deleted_bytes = (int64_t)(random_below(random_below(5) == 0 ? 20000 : 400) * MIB);
        outside_free_disk_bytes -= 300 * (int64_t)MIB;
    }
}

static void take_step(void)
{
    size_t choice = random_below(20);
    struct error stopping;
    if (choice < 3) {
        if (sessions_check_serving(&stopping) && random_below(calm) < 3)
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
        waits |= is_waiting(&requests[i]);
    return waits;
}

static void walk(void)
{
    for (int step = 0; step < STEPS; step++)
        take_step();
}

/* What clients still know when the server has gone. It is shared with that server's process. */
static struct {
    struct {
        char id[SESSION_ID_DIGITS + 1];
        struct belief belief;
    } clients[CLIENTS];
    uint64_t last_mark;
    int64_t time_ms;
} * remembered;

static void remember(void)
{
    /* Writes that nobody waits for are otherwise ever so much further behind than in life. */
    while (outside_step_lane(LANE_STORE))
        continue;
    for (int i = 0; i < CLIENTS; i++) {
        const struct session *session = clients[i].session;
        if (session != NULL && session->phase == SESSION_OPEN && !session->one_shot)
            memcpy(remembered->clients[i].id, session->id, sizeof session->id);
        remembered->clients[i].belief = clients[i].belief;

        /* A cell that never gets its reply may have been saved all the same. */
        remembered->clients[i].belief.perhaps_saved |=
            session != NULL && session->kernel.victim != NULL;
    }
    remembered->last_mark = last_mark;
    remembered->time_ms = clock_wall_ms();
}

static void live_and_be_killed(void)
{
    core_start();
    walk();
    remember();
}

static void live_and_shut_down(void)
{
    core_start();
    walk();
    core_dismiss_bystander();
    shutdown_begin();
    bool hurried = random_below(3) == 0;
    for (size_t steps = random_below(100); !shutdown_is_over() && (!hurried || steps-- > 0);)
        take_step();
    shutdown_finish();
    core_settle();
    ck_assert(!anyone_waits() && guests_all_gone());
    remember();
}

static void start_after(void (*life)(void))
{
    remembered =
        mmap(NULL, sizeof *remembered, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    core_live_earlier(life);
    outside_pass_ms(remembered->time_ms + 1000 - clock_wall_ms());
    last_mark = remembered->last_mark;
    random_seed((int)last_mark);
    core_start();
    for (int i = 0; i < CLIENTS; i++) {
        struct error err;
        if (remembered->clients[i].id[0] == '\0')
            continue;
        struct session *session = session_find("tenant", remembered->clients[i].id, &err);
        ck_assert_msg(session != NULL, "%s", err.message);
        clients[i].session = session_ref(session);
        clients[i].belief = remembered->clients[i].belief;
        observer_start(&clients[i].observer, session);
    }
}

TEST_EACH(in_any_order_of_events_all_are_answered_truly_and_nothing_is_left, 48)
{
    random_seed(run);
    hostile = run % 4 == 3;
    calm = run % 8 < 4 ? 1 : 8;
    limits.pool = run % 3;
    limits.max_queued = limits.max_commands = 2;
    limits.idle_timeout_s = run % 7 < 3 ? 1 : limits.idle_timeout_s;
    if (run % 5 == 0)
        limits.max_event_bytes = limits.max_cell_display_bytes = 4 * KIB;
    if (run / 8 % 3 == 0)
        core_start();
    else
        start_after(run / 8 % 3 == 1 ? live_and_be_killed : live_and_shut_down);
    walk();

    /* Even if no sandbox ever says another word. */
    for (int i = 0; i < 100 && anyone_waits(); i++)
        core_pass_ms(130000);
    ck_assert(!anyone_waits());

    core_dismiss_bystander();
    list_for_each (session, sessions_all(), struct session, node)
        if (session->phase == SESSION_OPEN && session->kernel.saves.exists)
            ck_assert_int_eq(core_count_files(session, "saves"), 1);
    for (int i = 0; i < CLIENTS; i++)
        leave(&clients[i]);
    for (struct session *other; (other = list_first(sessions_all(), struct session, node)) != NULL;)
        session_end(other, BY_SERVER, "its client is gone", 0, NULL);
    core_stop();
}
