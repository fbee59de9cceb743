#include "sandbox/host/spawner.h"

#include <errno.h>
#include <poll.h>

#include "base/list.h"
#include "base/log.h"
#include "base/loop.h"
#include "sandbox/control.h"

/* Few enough that the socket never fills, and that its descriptors stay far below the limit. */
enum { MAX_ASKED = 16 };

struct spawn {
    struct list node;
    void *owner; /* NULL once forgotten. */
    uint32_t stream;
    uint64_t ticket;
    int32_t pid;
};

struct spawner {
    struct spawner_events events;
    struct watch reports;
    struct timer pump;
    int template_fd;
    bool awaits_first;
    struct list waiting, asked, running;
    size_t asked_count;
    uint64_t last_ticket;
};

static void free_spawn(struct spawn *spawn)
{
    list_remove(&spawn->node);
    free(spawn);
}

static void move_spawn(struct spawn *spawn, struct list *list)
{
    list_remove(&spawn->node);
    list_append(list, &spawn->node);
}

static void fail_spawn(struct spawner *spawner, struct spawn *spawn, const struct error *err)
{
    void *owner = spawn->owner;
    free_spawn(spawn);
    if (owner != NULL)
        spawner->events.failed(owner, err);
}

static void ask(struct spawner *spawner, struct spawn *spawn)
{
    struct error err;
    int fds[PACKET_MAX_FDS];
    if (!spawner->events.open_fds(spawn->owner, fds, &err)) {
        fail_spawn(spawner, spawn, &err);
        return;
    }
    size_t count = fd_count(fds, LENGTH(fds));

    struct spawn_request request = { spawn->ticket, spawn->stream };
    bool sent = packet_send(spawner->template_fd, &request, sizeof request, fds, count);
    fd_drop_all(fds, count);
    if (sent) {
        move_spawn(spawn, &spawner->asked);
        spawner->asked_count++;
    } else if (errno == EPIPE || errno == ECONNRESET) {
        fd_drop(&spawner->template_fd); /* It died. The next one brings a new socket. */
    } else {
        error_set_errno(&err, "cannot ask the template for a kernel");
        fail_spawn(spawner, spawn, &err);
    }
}

static void on_pump(struct timer *timer)
{
    struct spawner *spawner = CONTAINER_OF(timer, struct spawner, pump);
    while (spawner->template_fd >= 0 && spawner->asked_count < MAX_ASKED &&
           !list_empty(&spawner->waiting))
        ask(spawner, list_first(&spawner->waiting, struct spawn, node));
}

static void on_template_ready(struct spawner *spawner, int fd)
{
    fd_drop(&spawner->template_fd);
    spawner->template_fd = fd;
    spawner->awaits_first = false;
    spawner->asked_count = 0;
    list_for_each (spawn, &spawner->asked, struct spawn, node) {
        if (spawn->owner != NULL)
            move_spawn(spawn, &spawner->waiting);
        else
            free_spawn(spawn);
    }
}

static void on_spawned(struct spawner *spawner, const struct report *report)
{
    struct spawn *spawn = list_first(&spawner->asked, struct spawn, node);
    if (spawn == NULL || spawn->ticket != report->ticket)
        die("the template answered out of turn");
    spawner->asked_count--;

    if (report->pid > 0 && spawn->owner != NULL) {
        spawn->pid = report->pid;
        move_spawn(spawn, &spawner->running);
        return;
    }
    struct error err;
    errno = report->status;
    error_set_errno(&err, "cannot fork a kernel");
    fail_spawn(spawner, spawn, &err);
}

static void on_reaped(struct spawner *spawner, const struct report *report)
{
    /* Before there has been a template, only one that failed to start can have ended. */
    if (spawner->awaits_first)
        spawner->events.lost();

    list_for_each (spawn, &spawner->running, struct spawn, node) {
        if (spawn->pid == report->pid) {
            struct spawn ended = *spawn;
            free_spawn(spawn);
            spawner->events.reaped(ended.owner, ended.stream, report->status);
            return;
        }
    }
}

static void on_report(struct watch *watch, uint32_t events)
{
    struct spawner *spawner = CONTAINER_OF(watch, struct spawner, reports);
    struct report report;
    int fds[PACKET_MAX_FDS];
    if (!packet_receive(watch->fd, &report, sizeof report, fds)) {
        log_line("the sandboxes' anchor process has gone");
        watch_stop(watch);
        spawner->events.lost();
        return;
    }
    if (report.kind == REPORT_TEMPLATE_READY)
        on_template_ready(spawner, fds[0]);
    else if (report.kind == REPORT_SPAWNED)
        on_spawned(spawner, &report);
    else
        on_reaped(spawner, &report);
    timer_start(&spawner->pump, 0, on_pump);
}

struct spawner *spawner_start(int reports_fd, bool has_template,
                              const struct spawner_events *events)
{
    struct spawner *spawner = xcalloc(1, sizeof *spawner);
    spawner->events = *events;
    spawner->template_fd = -1;
    spawner->awaits_first = has_template;
    list_init(&spawner->waiting);
    list_init(&spawner->asked);
    list_init(&spawner->running);
    watch_start(&spawner->reports, reports_fd, EPOLLIN, on_report);
    return spawner;
}

bool spawner_is_up(const struct spawner *spawner)
{
    struct pollfd hangup = { .fd = spawner->template_fd };
    return spawner->template_fd >= 0 && poll(&hangup, 1, 0) == 0;
}

void spawner_request(struct spawner *spawner, void *owner, uint32_t stream)
{
    struct spawn *spawn = xcalloc(1, sizeof *spawn);
    *spawn = (struct spawn){ .owner = owner, .stream = stream, .ticket = ++spawner->last_ticket };
    list_append(&spawner->waiting, &spawn->node);
    timer_start(&spawner->pump, 0, on_pump);
}

void spawner_forget(struct spawner *spawner, const void *owner)
{
    struct list *unasked[] = { &spawner->waiting, &spawner->running };
    for (size_t i = 0; i < LENGTH(unasked); i++)
        list_for_each (spawn, unasked[i], struct spawn, node)
            if (spawn->owner == owner)
                free_spawn(spawn);

    /* These keep their place, because the template will answer them. */
    list_for_each (spawn, &spawner->asked, struct spawn, node)
        if (spawn->owner == owner)
            spawn->owner = NULL;
}
