#include "server/session/guest.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/limits/limits.h"
#include "server/packages/site.h"
#include "server/session/network.h"
#include "server/session/session.h"
#include "server/workspace/save_files.h"
#include "server/workspace/workspace.h"

static size_t guest_count;

bool guests_all_gone(void)
{
    return guest_count == 0;
}

void guests_wait_gone(struct session *session, struct waiter *waiter)
{
    if (session->guests > 0)
        list_append(&session->vacancy_waiters, &waiter->node);
    else
        waiter->done(waiter, NULL);
}

static void on_gone(void *context)
{
    struct guest *guest = context;
    if (guest->started)
        link_close(&guest->link);
    if (--guest->session->guests == 0)
        waiters_finish(&guest->session->vacancy_waiters, NULL);
    session_unref(guest->session);
    free(guest);
    guest_count--;
}

void guest_drop(struct session *session)
{
    struct guest *guest = session->guest;
    if (guest == NULL)
        return;
    session->guest = NULL;
    guest->dropped = true;
    disk_unwatch(session);
    timer_stop(&guest->head_start);
    egress_stop(&guest->egress);
    if (guest->sandbox != NULL)
        guest->backend->destroy(guest->sandbox, on_gone, guest);
}

struct guest *guest_running(const struct session *session)
{
    return session->guest != NULL && session->guest->started ? session->guest : NULL;
}

struct sandbox_usage guest_usage(const struct session *session)
{
    const struct guest *guest = guest_running(session);
    return guest != NULL ? guest->backend->usage(guest->sandbox) : (struct sandbox_usage){ 0 };
}

uint32_t guest_new_stream(struct guest *guest)
{
    return ++guest->last_stream;
}

static int64_t room_mb(const struct guest *guest, const struct sandbox_limits *own)
{
    return own->memory_mb + guest->twin_mb + guest->backend->allowance_mb;
}

static int64_t used_mb(const struct guest *guest)
{
    return guest->backend->usage(guest->sandbox).memory_bytes / (int64_t)MIB;
}

static void tell_warden(struct guest *guest, const struct sandbox_limits *own)
{
    if (!guest->backend->needs_warden)
        return;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, (uint64_t)mb_to_bytes(room_mb(guest, own)));
    wire_put_number(&fields, (uint64_t)own->processes + (guest->twin_mb > 0 ? TWIN_PROCESSES : 0));
    link_send(&guest->link, STREAM_SANDBOX, MESSAGE_LIMITS, buffer_slice(&fields));
}

bool guest_set_limits(struct guest *guest, const struct sandbox_limits *wanted, struct error *err)
{
    /* The warden would kill to make it fit. */
    bool lowers = wanted->memory_mb < guest->session->settings.limits.memory_mb;
    if (guest->backend->needs_warden && lowers && used_mb(guest) >= room_mb(guest, wanted))
        return sandbox_fail_to_shrink(used_mb(guest), err);
    if (!guest->backend->set_limits(guest->sandbox, wanted, err))
        return false;
    tell_warden(guest, wanted);
    return true;
}

void guest_make_room(struct guest *guest, int64_t twin_mb)
{
    /* Room that is in use is not taken back, and a cgroup that has more to give cannot tell. */
    int64_t less_mb = guest->twin_mb - twin_mb;
    if (less_mb == 0 ||
        (less_mb > 0 && guest->backend->needs_warden && !guest_has_headroom(guest, less_mb)))
        return;
    guest->twin_mb = guest->backend->make_room(guest->sandbox, twin_mb);
    tell_warden(guest, &guest->session->settings.limits);
}

bool guest_has_headroom(const struct guest *guest, int64_t mb)
{
    return used_mb(guest) + mb < room_mb(guest, &guest->session->settings.limits);
}

struct sandbox_refusals guest_refusals(const struct guest *guest)
{
    struct sandbox_refusals refusals = guest->backend->refusals(guest->sandbox);
    refusals.memory_kills += guest->warden_kills;
    refusals.memory_limit_hits += guest->warden_kills;
    return refusals;
}

struct sandbox_refusals guest_refusals_since(const struct guest *guest,
                                             struct sandbox_refusals before)
{
    struct sandbox_refusals now = guest_refusals(guest);
    return (struct sandbox_refusals){ now.memory_kills - before.memory_kills,
                                      now.forks - before.forks,
                                      now.memory_limit_hits - before.memory_limit_hits };
}

void guest_last_deadline(struct timer *timer, int64_t stop_in_ms, timer_handler *expired)
{
    enum { INIT_PATIENCE_MS = 10000 }; /* To kill processes, and to look for artifacts. */
    int64_t delay_ms = stop_in_ms + seconds_to_ms(limits.grace_s) + INIT_PATIENCE_MS;
    if (!timer_running(timer) || clock_now_us() + delay_ms * 1000 < timer->deadline_us)
        timer_start(timer, delay_ms, expired);
}

static void set_giving_way(struct guest *guest, bool gives_way)
{
    if (guest->gives_way != gives_way && guest->backend->give_way != NULL)
        guest->backend->give_way(guest->sandbox, gives_way);
    guest->gives_way = gives_way;
}

enum { HEAD_START_MS = 50, LONGEST_HEAD_START_MS = 1000 };

/* On a crowded server even a quick cell takes longer, so what counts is the processor's time. */
static void on_head_start_over(struct timer *timer)
{
    struct guest *guest = CONTAINER_OF(timer, struct guest, head_start);
    int64_t cpu_us = guest->backend->cpu_us(guest->sandbox);
    bool awaited = guest->session->phase == SESSION_OPENING || session_is_running(guest->session);
    if (awaited && cpu_us - guest->cpu_mark_us < HEAD_START_MS * 1000L &&
        clock_now_us() - guest->head_start_us < LONGEST_HEAD_START_MS * 1000L) {
        timer_start(timer, HEAD_START_MS, on_head_start_over);
        return;
    }
    guest->cpu_mark_us = cpu_us;
    set_giving_way(guest, true);
}

void guest_give_head_start(struct guest *guest)
{
    guest->head_start_us = clock_now_us();
    set_giving_way(guest, false);
    timer_start(&guest->head_start, HEAD_START_MS, on_head_start_over);
}

static int64_t admit(struct link *link, uint32_t stream, unsigned type)
{
    const struct guest *guest = CONTAINER_OF(link, struct guest, link);
    if (guest->dropped)
        return -1;
    if (stream >= STREAM_FIRST_RELAY)
        return egress_admit(&guest->egress, stream, type);
    if (type == MESSAGE_MEMORY_KILL)
        return stream == STREAM_SANDBOX && guest->backend->needs_warden ? 0 : -1;
    if (type == MESSAGE_LET_GO)
        return stream == STREAM_SANDBOX && guest->backend->caches_open_files ? 0 : -1;
    const struct execution *command = commands_find(guest->session, stream);
    const struct kernel *kernel = kernel_on_stream(guest->session, stream);
    return command != NULL  ? execution_admit(command, type)
           : kernel != NULL ? kernel_admit(kernel, stream, type)
                            : -1;
}

static bool on_message(struct link *link, uint32_t stream, unsigned type, struct wire *fields)
{
    struct session *session = CONTAINER_OF(link, struct guest, link)->session;
    if (stream >= STREAM_FIRST_RELAY)
        return egress_take(&session->guest->egress, stream, type, fields);
    if (type == MESSAGE_MEMORY_KILL) {
        session->guest->warden_kills++;
        return true;
    }
    if (type == MESSAGE_LET_GO) {
        disk_look_again(session);
        return true;
    }
    if (type == MESSAGE_END) {
        /* An init that ends executions without reading them would leave their code piling up. */
        if (link_backlog(link, stream) > KIB)
            return false;
        link_retire(link, stream);
    }
    struct execution *command = commands_find(session, stream);
    if (command == NULL)
        return kernel_take(kernel_on_stream(session, stream), type, fields);
    if (!history_take(command, type, fields))
        return false;
    if (type == MESSAGE_END)
        commands_ended(session, command);
    return true;
}

static void on_broken(struct link *link, const char *why)
{
    const struct guest *guest = CONTAINER_OF(link, struct guest, link);
    if (guest->dropped)
        return;
    OWNED_STRING fate = why != NULL ? xasprintf("it broke the protocol (%s)", why)
                                    : xstrdup("its init process ended");
    log_line("session %s: the sandbox is lost: %s", guest->session->id, fate);
    trail_stopped(guest->session, "crashed", fate);
    kernel_guest_lost(guest->session, fate);
}

static void on_failed(void *owner, const struct error *err)
{
    const struct guest *guest = owner;
    log_line("session %s: cannot start a sandbox: %s", guest->session->id, err->message);
    kernel_guest_lost(guest->session, "it could not be started; the server's log says why");
}

static void on_started(void *owner, int link_fd)
{
    static const struct link_events events = { .admit = admit,
                                               .message = on_message,
                                               .broken = on_broken };
    struct guest *guest = owner;
    link_open(&guest->link, link_fd, &events);
    egress_start(&guest->egress, &guest->link, &network_owner);
    guest->started = true;
    disk_watch(guest->session);

    /* They may have been changed since the sandbox was ordered. */
    struct error err;
    if (guest_set_limits(guest, &guest->session->settings.limits, &err))
        kernel_guest_started(guest->session);
    else
        on_failed(guest, &err);
}

static void on_kernel_reaped(void *owner, uint32_t stream, int wait_status)
{
    const struct guest *guest = owner;
    struct kernel *kernel = kernel_on_stream(guest->session, stream);
    if (kernel != NULL && kernel->stream == stream)
        kernel_reaped(kernel, wait_status);
}

static bool make_folders(void *owner, struct error *err)
{
    const char *id = ((const struct guest *)owner)->session->id;
    return workspace_prepare(id, err) && save_files_prepare(id, err) && site_prepare(id, err);
}

static void on_tidy(struct waiter *step, const struct error *err)
{
    static const struct sandbox_events events = { make_folders, on_started, on_failed,
                                                  on_kernel_reaped };
    struct guest *guest = CONTAINER_OF(step, struct guest, step);
    struct session *session = guest->session;
    if (guest->dropped)
        on_gone(guest);
    else
        guest->sandbox = guest->backend->create(
            session->id, templates_index(templates_find(session->settings.template)),
            &session->settings.limits, &events, guest);
}

static void on_counted(struct waiter *step, const struct error *err)
{
    step->done = on_tidy;
    leftovers_wait(CONTAINER_OF(step, struct guest, step)->session, step);
}

void guest_start(struct session *session)
{
    struct guest *guest = xcalloc(1, sizeof *guest);
    guest->backend = templates_backend(templates_find(session->settings.template));
    guest->session = session_ref(session); /* Its files stay until no process can be using them. */
    session->guest = guest;
    session->guests++;
    guest_count++;

    /* What a loaded or forked session's first count finds is taken to have been there before. */
    guest->step.done = on_counted;
    if (session->disk.counted)
        on_counted(&guest->step, NULL);
    else
        disk_count(session, &guest->step);
}
