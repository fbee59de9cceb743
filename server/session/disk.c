#include "server/session/disk.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/limits.h"
#include "server/session/session.h"
#include "server/store/state.h"
#include "server/workspace/workspace.h"

enum {
    TICK_MS = 50,
    RECOUNT_US = 10000000,
    LENIENCE_US = 500000, /* For the writers to die, and for what they wrote last to be counted. */
};

/* What a session over its limit may still add: enough for a cell that only tidies up. */
static const struct tree_size SLACK = { 1 * MIB, 16 };

struct count {
    struct job job;
    struct session *session;
    char *token; /* Of its sandbox, or NULL. */
    bool clear_tmp, settles;
    int64_t started_us;
    struct tree_size fall_mark, size;
    struct list waiters;
};

static struct {
    struct timer tick;
    dev_t device;
    struct tree_size free, fallen;
    int64_t fallen_at_tick;
    bool counts_inodes;
} host;

static void look_at_host(void)
{
    struct statvfs status;
    if (statvfs(STATE_SESSIONS, &status) < 0)
        return;
    struct tree_size now = { (int64_t)(status.f_bavail * status.f_frsize),
                             (int64_t)status.f_favail };
    int64_t fall_bytes = MAX(host.free.bytes - now.bytes, 0);

    /* Where inodes are not counted, as on btrfs, a file still takes some bytes. */
    host.counts_inodes = status.f_files > 0;
    host.fallen.entries +=
        host.counts_inodes ? MAX(host.free.entries - now.entries, 0) : fall_bytes / 128;
    host.fallen.bytes += fall_bytes;
    host.free = now;
}

static bool host_is_low(void)
{
    /* A thousand inodes for each GiB of the floor. */
    return host.free.bytes < mb_to_bytes(limits.min_free_disk_mb) ||
           (host.counts_inodes && host.free.entries < limits.min_free_disk_mb);
}

bool disk_check_host(struct error *err)
{
    look_at_host();
    return !host_is_low() || fail(err, ERROR_SERVER_FULL,
                                  "the server is low on disk (min_free_disk_mb); delete sessions "
                                  "or files, or try again later");
}

static struct tree_size sum(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ a.bytes + b.bytes, a.entries + b.entries };
}

static bool exceeds(struct tree_size size, struct tree_size bound)
{
    return size.bytes > bound.bytes || size.entries > bound.entries;
}

static struct tree_size limit_of(const struct session *session)
{
    return (struct tree_size){ mb_to_bytes(session->settings.disk_mb), limits.max_files };
}

static struct tree_size allowance(const struct session *session)
{
    const struct disk *disk = &session->disk;
    struct tree_size limit = host_is_low() ? (struct tree_size){ 0 } : limit_of(session);
    struct tree_size tolerated = host_is_low() && !exceeds(disk->tolerated, (struct tree_size){ 0 })
                                     ? sum(disk->used, SLACK)
                                     : disk->tolerated;
    return (struct tree_size){ MAX(limit.bytes, tolerated.bytes),
                               MAX(limit.entries, tolerated.entries) };
}

/* The most that it can be using. */
static struct tree_size at_most(const struct disk *disk)
{
    return sum(disk->used, (struct tree_size){ host.fallen.bytes - disk->fall_mark.bytes,
                                               host.fallen.entries - disk->fall_mark.entries });
}

bool disk_check_session(const struct session *session, struct error *err)
{
    struct tree_size limit = limit_of(session);
    struct tree_size margin = { MAX(limit.bytes, 4096 * (int64_t)MIB), INT64_MAX / 2 };
    return !exceeds(session->disk.used, sum(limit, margin)) ||
           fail(err, ERROR_DISK_LIMIT,
                "the session holds %" PRId64 " MiB, far over its `limits.disk_mb` of %" PRId64
                ", and runs no cell until files are deleted through the API or the limit is raised",
                session->disk.used.bytes / (int64_t)MIB, session->settings.disk_mb);
}

/* First the cell and the background processes. If it still grows, the kernel is the writer. */
static void stop_writers(struct session *session, bool at_once)
{
    struct disk *disk = &session->disk;
    struct kernel *kernel = &session->kernel;
    struct error unused;
    disk->problem =
        exceeds(disk->used, limit_of(session))
            ? "the session went over its limit, and its background processes were stopped too"
            : "the server's own disk is nearly full";
    disk->clear_tmp = !disk_check_session(session, &unused); /* The API cannot reach /tmp. */
    bool escalate = at_once || disk->clear_tmp || (disk->warned && kernel->running == NULL);
    log_line("session %s: out of disk: %s", session->id, disk->problem);

    if (kernel->running != NULL)
        kernel_stop(kernel, kernel->running, STOP_DISK);
    else
        kernel->notice =
            escalate ? "the kernel was reset, because it kept writing with no disk left"
                     : "background processes were stopped, because they wrote with no disk left";
    disk->warned = true;
    disk->wanted |= disk->clear_tmp;
    if (escalate)
        kernel_guest_lost(kernel, "it kept writing with no disk left");
    else
        link_send(&session->guest->link, STREAM_SANDBOX, MESSAGE_KILL_BACKGROUND, slice_of(""));
}

static void judge(struct session *session, const struct count *count)
{
    struct disk *disk = &session->disk;
    const struct execution *running = session->kernel.running;
    bool being_stopped = running != NULL && running->stop == STOP_DISK;
    bool excused = guest_running(session) == NULL || !disk->counted ||
                   count->started_us < disk->lenient_until_us || being_stopped;
    bool too_large = exceeds(count->size, allowance(session));
    bool fits = !exceeds(count->size, limit_of(session)) && !host_is_low();

    disk->used = count->size;
    disk->fall_mark = count->fall_mark;
    disk->counted = true;
    if (fits) {
        disk->tolerated = (struct tree_size){ 0 };
        disk->warned = false;
    } else if (too_large || excused || exceeds(disk->tolerated, sum(count->size, SLACK)) ||
               disk->tolerated.bytes == 0) {
        disk->tolerated = sum(count->size, SLACK);
    }
    if (too_large && !excused) {
        disk_forgive(session);
        stop_writers(session, false);
    }
}

static void run_count(struct job *job)
{
    struct count *count = CONTAINER_OF(job, struct count, job);
    if (count->clear_tmp)
        workspace_clear_tmp(count->session->id);
    count->size = workspace_measure(count->session->id, 4 * limits.max_files + 1000000);
    if (count->token != NULL)
        count->size.bytes += guest_backend->deleted_bytes(count->token, host.device);
}

static void on_counted(struct job *job);

static void start_count(struct session *session)
{
    struct disk *disk = &session->disk;
    const struct guest *guest = guest_running(session);
    struct count *count = disk->count = xcalloc(1, sizeof *count);
    look_at_host();
    *count = (struct count){
        .session = session_ref(session),
        .token = guest != NULL ? xstrdup(guest_backend->identify(guest->sandbox)) : NULL,
        .clear_tmp = disk->clear_tmp,
        .settles = disk->settling,
        .started_us = clock_now_us(),
        .fall_mark = host.fallen,
    };
    list_init(&count->waiters);
    list_move_all(&count->waiters, &disk->waiters);
    disk->wanted = disk->settling = disk->clear_tmp = false;
    work_submit(LANE_MEASURE, &count->job, run_count, on_counted);
}

static void on_counted(struct job *job)
{
    struct count *count = CONTAINER_OF(job, struct count, job);
    struct session *session = count->session;
    judge(session, count);
    if (count->settles)
        kernel_disk_settled(&session->kernel);
    waiters_finish(&count->waiters, NULL);

    session->disk.count = NULL;
    if (session->disk.wanted)
        start_count(session);
    session_unref(session);
    free(count->token);
    free(count);
}

void disk_count(struct session *session, struct waiter *waiter)
{
    struct disk *disk = &session->disk;
    if (waiter != NULL)
        list_append(&disk->waiters, &waiter->node);
    disk->wanted = true;
    if (disk->count == NULL)
        start_count(session);
}

bool disk_settle(struct session *session)
{
    struct disk *disk = &session->disk;
    look_at_host();

    /* One that is over its limit is counted too, so that cleaning up is noticed. */
    if (disk->counted && disk->tolerated.bytes == 0 && !exceeds(at_most(disk), allowance(session)))
        return false;
    disk->settling = true;
    disk_count(session, NULL);
    return true;
}

void disk_forgive(struct session *session)
{
    session->disk.lenient_until_us = clock_now_us() + LENIENCE_US;
}

bool disk_unsure(const struct session *session, int64_t bytes)
{
    const struct disk *disk = &session->disk;
    look_at_host();
    return !disk->counted ||
           exceeds(sum(at_most(disk), (struct tree_size){ disk->reserved_bytes + bytes, 1 }),
                   limit_of(session));
}

bool disk_reserve(struct session *session, int64_t bytes, struct error *err)
{
    struct disk *disk = &session->disk;
    if (disk->used.entries >= limits.max_files)
        return fail(err, ERROR_DISK_LIMIT,
                    "the session has its limit of %" PRId64 " files (max_files); delete some",
                    limits.max_files);
    if (bytes > limit_of(session).bytes - disk->used.bytes - disk->reserved_bytes)
        return fail(err, ERROR_DISK_LIMIT,
                    "the upload would take the session past its limit of %" PRId64
                    " MiB (`limits.disk_mb`), of which %" PRId64
                    " are used. Delete files, or raise the limit",
                    session->settings.disk_mb, disk->used.bytes / (int64_t)MIB);
    disk->reserved_bytes += bytes;
    return true;
}

void disk_unreserve(struct session *session, int64_t bytes, bool now_used)
{
    session->disk.reserved_bytes -= bytes;
    if (now_used)
        session->disk.used = sum(session->disk.used, (struct tree_size){ bytes, 1 });
}

static void watch_session(struct session *session, int64_t now_us)
{
    struct disk *disk = &session->disk;
    const struct guest *guest = guest_running(session);
    if (guest == NULL || disk->count != NULL ||
        (!exceeds(at_most(disk), allowance(session)) && now_us - disk->looked_us < RECOUNT_US))
        return;

    /* One that has not run since it was last counted has not written. */
    int64_t cpu_us = guest_backend->cpu_us(guest->sandbox);
    disk->looked_us = now_us;
    if (cpu_us != disk->cpu_mark_us)
        disk_count(session, NULL);
    else
        disk->fall_mark = host.fallen;
    disk->cpu_mark_us = cpu_us;
}

static int64_t dirty_bytes(const struct sandbox_usage *usage)
{
    return usage->dirty_bytes;
}

/*
 * A count cannot see a deleted file that is kept only by a mapping, or in a socket's queue. So if
 * the disk goes on filling well below its floor, the heaviest writer loses its sandbox, and with
 * it whatever it was hiding.
 */
static void sacrifice_heaviest_writer(void)
{
    struct session *heaviest = guest_heaviest(dirty_bytes, SLACK.bytes);
    if (heaviest != NULL)
        stop_writers(heaviest, true);
}

static void on_tick(struct timer *timer)
{
    int64_t now_us = clock_now_us();
    look_at_host();
    int64_t emergency_bytes = MIN(mb_to_bytes(limits.min_free_disk_mb) / 2, 512 * (int64_t)MIB);
    if (host.free.bytes < emergency_bytes && host.fallen.bytes - host.fallen_at_tick > SLACK.bytes)
        sacrifice_heaviest_writer();
    host.fallen_at_tick = host.fallen.bytes;

    list_for_each (session, sessions_all(), struct session, node)
        watch_session(session, now_us);
    timer_start(timer, TICK_MS, on_tick);
}

void disk_start(void)
{
    struct stat folder;
    if (stat(STATE_SESSIONS, &folder) == 0)
        host.device = folder.st_dev;
    on_tick(&host.tick);
}

void disk_init(struct disk *disk)
{
    *disk = (struct disk){ .fall_mark = host.fallen, .looked_us = clock_now_us(), .counted = true };
    list_init(&disk->waiters);
}
