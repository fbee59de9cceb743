#include "tests/unit/fake_backend.h"

#include <sys/socket.h>

#include "tests/unit/test.h"

struct fake fake = { .sandboxes = { &fake.sandboxes, &fake.sandboxes } };

static bool is_live(const struct sandbox *sandbox)
{
    return sandbox->gone == NULL && !sandbox->failed;
}

/* The back end */

static struct sandbox *create(const char *folder, size_t template,
                              const struct sandbox_limits *limits,
                              const struct sandbox_events *events, void *owner)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    *sandbox = (struct sandbox){
        .folder = xstrdup(folder), .events = events, .owner = owner, .limits = *limits
    };
    list_append(&fake.sandboxes, &sandbox->node);
    fake.created++;
    struct error err;
    ck_assert_msg(events->make_folders(owner, &err), "%s", err.message);
    return sandbox;
}

static void spawn_kernel(struct sandbox *sandbox, uint32_t kernel)
{
    ck_assert(sandbox->started && is_live(sandbox));
    sandbox->kernel = kernel;
    sandbox->ready = false;
    sandbox->python = (struct fake_kernel){ 0 };
}

static bool set_limits(struct sandbox *sandbox, const struct sandbox_limits *limits,
                       struct error *err)
{
    ck_assert(sandbox->started && is_live(sandbox));
    if (fake.refuses_limits)
        return fail(err, ERROR_CONFLICT, "the limits are refused");
    sandbox->limits = *limits;
    return true;
}

static int64_t make_room(struct sandbox *sandbox, int64_t twin_mb)
{
    ck_assert(sandbox->started && is_live(sandbox));
    return sandbox->twin_mb = twin_mb;
}

static struct sandbox_usage usage(struct sandbox *sandbox)
{
    ck_assert(sandbox->started && is_live(sandbox));
    return (struct sandbox_usage){ 0 };
}

static struct sandbox_refusals refusals(struct sandbox *sandbox)
{
    return sandbox->refusals;
}

static void give_way(struct sandbox *sandbox, bool gives_way)
{
    sandbox->gives_way = gives_way;
}

static int64_t cpu_us(struct sandbox *sandbox)
{
    fake.cpu_readings++;
    return sandbox->asleep ? sandbox->cpu_us : ++sandbox->cpu_us;
}

static const char *identify(struct sandbox *sandbox)
{
    return sandbox->folder;
}

static int64_t deleted_bytes(const char *token, dev_t device, bool *evasive)
{
    return fake.disk_hog != NULL && strcmp(token, fake.disk_hog) == 0 ? fake.deleted_bytes : 0;
}

static void destroy(struct sandbox *sandbox, void (*gone)(void *context), void *context)
{
    ck_assert_msg(sandbox->gone == NULL, "destroyed twice");
    sandbox->gone = gone;
    sandbox->gone_context = context;
}

static bool exhausted(void)
{
    return fake.exhausted;
}

const struct backend fake_backend = {
    .name = "fake",
    .create = create,
    .spawn_kernel = spawn_kernel,
    .set_limits = set_limits,
    .make_room = make_room,
    .usage = usage,
    .refusals = refusals,
    .give_way = give_way,
    .cpu_us = cpu_us,
    .identify = identify,
    .deleted_bytes = deleted_bytes,
    .destroy = destroy,
    .exhausted = exhausted,
};

/* What init hears */

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    return MESSAGE_MAX_BYTES;
}

static struct fake_command *command_on(struct sandbox *sandbox, uint32_t stream)
{
    for (size_t slot = 0; slot < FAKE_COMMANDS; slot++)
        if (sandbox->commands[slot].stream == stream)
            return &sandbox->commands[slot];
    return NULL;
}

static void execute(struct sandbox *sandbox, uint32_t stream, struct wire *fields)
{
    for (int skipped = 0; skipped < 4; skipped++)
        wire_number(fields);
    sandbox->cell = stream;
    sandbox->cell_count = wire_number(fields);
    sandbox->stop_asked = false;
    sandbox->cells_given++;
    wire_number(fields);
    wire_bytes(fields);
    fake_kernel_begin(&sandbox->python, sandbox->cell_count, wire_bytes(fields));
}

static void set_twin(struct sandbox *sandbox, bool wanted)
{
    if (!wanted || !sandbox->twin.exists || sandbox->twin.outdated)
        sandbox->twin =
            (struct fake_twin){ .exists = wanted, .variables = sandbox->python.variables };
}

static void wake_twin(struct sandbox *sandbox, uint32_t stream, uint64_t former)
{
    if (sandbox->twin.exists && sandbox->twin.left_by == former) {
        sandbox->kernel = stream;
        sandbox->python =
            (struct fake_kernel){ .variables = sandbox->twin.variables, .is_twin = true };
    } else {
        link_send_number(&sandbox->link, stream, MESSAGE_KERNEL_GONE, false);
    }
    sandbox->twin.exists = false;
}

static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    struct sandbox *sandbox = CONTAINER_OF(link, struct sandbox, link);
    if (type == MESSAGE_EXECUTE && wire_number(fields) == sandbox->kernel)
        execute(sandbox, stream, fields);
    if (type == MESSAGE_TWIN && stream == sandbox->kernel)
        set_twin(sandbox, wire_number(fields) != 0);
    if (type == MESSAGE_WAKE_TWIN)
        wake_twin(sandbox, stream, wire_number(fields));
    if (type == MESSAGE_END_KERNEL && stream == sandbox->kernel) {
        sandbox->twin.exists = false;
        sandbox->end_asked = true;
    }
    struct fake_command *command = command_on(sandbox, type == MESSAGE_COMMAND ? 0 : stream);
    if (command != NULL && (type == MESSAGE_COMMAND || type == MESSAGE_STOP))
        *command = (struct fake_command){ stream, type == MESSAGE_STOP };
    sandbox->stop_asked |= type == MESSAGE_STOP && stream == sandbox->cell;
    sandbox->background_kills += type == MESSAGE_KILL_BACKGROUND;
    return true;
}

static void on_broken(struct link *link, const char *why)
{
    ck_assert_msg(why == NULL, "the server broke the protocol: %s", why);
}

/* What the test makes happen */

void fake_start(struct sandbox *sandbox)
{
    static const struct link_events events = { .admit = admit,
                                               .message = on_message,
                                               .broken = on_broken };
    if (sandbox->started || !is_live(sandbox))
        return;
    int ends[2];
    ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    link_open(&sandbox->link, ends[0], &events);
    sandbox->started = true;
    sandbox->events->started(sandbox->owner, ends[1]);
}

void fake_fail(struct sandbox *sandbox)
{
    if (!is_live(sandbox) || sandbox->ready)
        return;
    sandbox->failed = true;
    sandbox->events->failed(sandbox->owner, &(struct error){ ERROR_INTERNAL, "told to fail" });
    ck_assert_msg(sandbox->gone != NULL, "a sandbox that failed was not destroyed");
}

void fake_send(struct sandbox *sandbox, uint32_t stream, unsigned type, struct slice fields)
{
    if (sandbox->started)
        link_send(&sandbox->link, stream, type, fields);
}

void fake_send_raw(struct sandbox *sandbox, struct slice bytes)
{
    if (sandbox->started && sandbox->link.fd >= 0)
        send(sandbox->link.fd, bytes.data, bytes.length, MSG_NOSIGNAL);
}

void fake_send_end(struct sandbox *sandbox, uint32_t stream, unsigned flags, int wait_status)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, flags);
    wire_put_number(&fields, (unsigned)wait_status);
    wire_put_number(&fields, 0);
    fake_send(sandbox, stream, MESSAGE_END, buffer_slice(&fields));
}

void fake_ready(struct sandbox *sandbox)
{
    if (sandbox->kernel == 0 || sandbox->ready)
        return;
    sandbox->ready = true;
    fake_send(sandbox, sandbox->kernel, MESSAGE_KERNEL_READY, slice_of(""));
}

static void print_on(struct sandbox *sandbox, uint32_t stream, const char *text)
{
    if (stream == 0)
        return;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, TEXT_STDOUT);
    wire_put_number(&fields, 0);
    wire_put_bytes(&fields, slice_of(text));
    fake_send(sandbox, stream, MESSAGE_TEXT, buffer_slice(&fields));
}

void fake_print(struct sandbox *sandbox, const char *text)
{
    print_on(sandbox, sandbox->cell, text);
}

void fake_command_prints(struct sandbox *sandbox, size_t slot, const char *text)
{
    print_on(sandbox, sandbox->commands[slot].stream, text);
}

void fake_end_command(struct sandbox *sandbox, size_t slot, unsigned flags, int wait_status)
{
    struct fake_command *command = &sandbox->commands[slot];
    if (command->stream != 0)
        fake_send_end(sandbox, command->stream, flags | (command->stop_asked ? END_STOPPED : 0),
                      wait_status);
    command->stream = 0;
}

static void end_cell(struct sandbox *sandbox, unsigned flags, int wait_status)
{
    if (sandbox->cell != 0)
        fake_send_end(sandbox, sandbox->cell, flags | (sandbox->stop_asked ? END_STOPPED : 0),
                      wait_status);
    sandbox->cell = 0;
    sandbox->python.task = TASK_NONE;
}

static void send_answer(struct sandbox *sandbox, const char *answer)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, answer != NULL ? DISPLAY_RESULT : CAUSE_ORDINARY);
    if (answer != NULL) {
        wire_put_bytes(&fields, slice_of(""));
        wire_put_bytes(&fields, slice_of("{}"));
        wire_put_bytes(&fields, slice_of("application/json"));
        wire_put_number(&fields, true);
        wire_put_clipped(&fields, slice_of(answer), MIB);
    } else {
        wire_put_clipped(&fields, slice_of("OSError"), KIB);
        wire_put_clipped(&fields, slice_of(""), KIB);
        wire_put_clipped(&fields, slice_of("a traceback"), KIB);
    }
    fake_send(sandbox, sandbox->cell, answer != NULL ? MESSAGE_DISPLAY : MESSAGE_FAILURE,
              buffer_slice(&fields));
}

void fake_end_cell(struct sandbox *sandbox, unsigned flags)
{
    if (sandbox->cell == 0 || !is_live(sandbox))
        return;
    sandbox->twin.outdated |= sandbox->cell_count > 0;
    if (sandbox->python.task != TASK_NONE) {
        OWNED_STRING answer = fake_kernel_do_chore(&sandbox->python, sandbox->folder, fake.fragile);
        send_answer(sandbox, answer);
    }
    end_cell(sandbox, flags, 0);
}

void fake_fail_chore(struct sandbox *sandbox, const char *answer)
{
    if (sandbox->python.task == TASK_NONE || !is_live(sandbox))
        return;
    fake_kernel_do_half(&sandbox->python, sandbox->folder);
    send_answer(sandbox, answer);
    end_cell(sandbox, 0, 0);
}

void fake_reap_kernel(struct sandbox *sandbox, int wait_status)
{
    if (is_live(sandbox) && sandbox->kernel != 0)
        sandbox->events->kernel_reaped(sandbox->owner, sandbox->kernel, wait_status);
}

void fake_kernel_died(struct sandbox *sandbox, int wait_status)
{
    if (!sandbox->ready)
        return;
    if (is_live(sandbox))
        fake_kernel_do_half(&sandbox->python, sandbox->folder);
    end_cell(sandbox, END_KERNEL_DIED, wait_status);
    sandbox->twin.exists &= !sandbox->twin.outdated;
    sandbox->twin.left_by = sandbox->kernel;
    link_send_number(&sandbox->link, sandbox->kernel, MESSAGE_KERNEL_GONE, sandbox->twin.exists);
    sandbox->kernel = 0;
    sandbox->ready = sandbox->end_asked = false;
}

void fake_twin_died(struct sandbox *sandbox)
{
    sandbox->twin.exists = false;
}

void fake_hang_up(struct sandbox *sandbox)
{
    if (sandbox->started)
        link_close(&sandbox->link);
}

void fake_vanish(struct sandbox *sandbox)
{
    if (sandbox->gone == NULL)
        return;
    fake_hang_up(sandbox);
    list_remove(&sandbox->node);
    sandbox->gone(sandbox->gone_context);
    free(sandbox->folder);
    free(sandbox);
}
