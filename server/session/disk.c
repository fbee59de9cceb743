#include "server/session/disk.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/limits/limits.h"
#include "server/packages/site.h"
#include "server/session/session.h"
#include "server/store/state.h"
#include "server/workspace/save_files.h"
#include "server/workspace/workspace.h"

enum {
    TICK_MS = 50,
    BUSY_RECOUNT_US = 250000,
    IDLE_RECOUNT_US = 2000000,
    SLEEPERS_PER_TICK = 4, /* So that an idle server costs the same, however many it has. */
    LEAST_COST_US = 500,
    SLOW_COST_US = 10000,
    COST_SHARE = 20,      /* A count that is only a precaution takes a twentieth of the time. */
    LENIENCE_US = 500000, /* For the writers to die, and for what they wrote last to be counted. */
};

/* What a session over its limit may still add: enough for a cell that only tidies up. */
static const struct tree_size SLACK = { 1 * MIB, 16 };

/* What an upload takes beyond its bytes: the rest of a block, and new folders. */
static const struct tree_size UPLOAD_OVERHEAD = { 64 * KIB, 16 };

struct count {
    struct job job;
    struct session *session;
    const struct backend *backend;
    char *token; /* Of its sandbox, or NULL. */
    bool clear_tmp, settles;
    struct save_list saves; /* As they were accepted. */
    unsigned save_changes;
    int64_t saving_bytes; /* What a save that is being written may take, free of charge. */
    unsigned shortage;
    int64_t started_us, cost_us;
    struct tree_size fall_mark, size;
    bool evasive; /* It holds files whose size cannot be seen. */
    struct list waiters;
};

static struct {
    struct timer tick;
    dev_t device;
    struct tree_size free, fallen;
    unsigned shortages; /* How often free space has gone below the floor. */
    unsigned shortage;  /* The same while it is below, and else 0. */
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
    bool counts_inodes = status.f_files > 0;
    host.fallen.entries +=
        counts_inodes ? MAX(host.free.entries - now.entries, 0) : fall_bytes / 128;
    host.fallen.bytes += fall_bytes;
    host.free = now;

    /* The floor is also an inode for each of its MiB. */
    if (now.bytes >= mb_to_bytes(limits.min_free_disk_mb) &&
        (!counts_inodes || now.entries >= limits.min_free_disk_mb))
        host.shortage = 0;
    else if (host.shortage == 0)
        host.shortage = ++host.shortages;
}

bool disk_check_host(struct error *err)
{
    look_at_host();
    return host.shortage == 0 || fail(err, ERROR_SERVER_FULL,
                                      "the server is low on disk (min_free_disk_mb); delete "
                                      "sessions or files, or try again later");
}

/* Sizes and bounds */

static struct tree_size sum(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ a.bytes + b.bytes, a.entries + b.entries };
}

static struct tree_size larger(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ MAX(a.bytes, b.bytes), MAX(a.entries, b.entries) };
}

static struct tree_size smaller(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ MIN(a.bytes, b.bytes), MIN(a.entries, b.entries) };
}

static bool exceeds(struct tree_size size, struct tree_size bound)
{
    return size.bytes > bound.bytes || size.entries > bound.entries;
}

static struct tree_size limit_of(const struct session *session)
{
    return (struct tree_size){ mb_to_bytes(session->settings.disk_mb), limits.max_files };
}

/* Counting stops here, and a tree too deep to count is taken to be past it. */
static int64_t most_entries(void)
{
    return 2 * limits.max_files + 1000000;
}

/* In a shortage no session may grow, from its first count in that shortage on. */
static struct tree_size allowance(const struct session *session)
{
    const struct disk *disk = &session->disk;
    return host.shortage != 0 && disk->shortage == host.shortage
               ? disk->tolerated
               : larger(limit_of(session), disk->tolerated);
}

/* The most that it can be using, unless a fall was hidden. */
static struct tree_size at_most(const struct disk *disk)
{
    return sum(disk->used, (struct tree_size){ host.fallen.bytes - disk->fall_mark.bytes,
                                               host.fallen.entries - disk->fall_mark.entries });
}

static bool suspect(const struct session *session)
{
    const struct disk *disk = &session->disk;
    return !disk->counted || disk->shortage != host.shortage ||
           exceeds(at_most(disk), allowance(session));
}

bool disk_check_session(const struct session *session, struct error *err)
{
    const struct tree_size used = session->disk.used;
    int64_t limit_bytes = limit_of(session).bytes;
    if (used.entries > most_entries())
        return fail(err, ERROR_DISK_LIMIT,
                    "the session has far more than %" PRId64
                    " files (max_files), or folders more than %d deep, and runs "
                    "no cell until they are deleted through the API",
                    limits.max_files, TREE_MAX_DEPTH);
    return used.bytes <= limit_bytes + MAX(limit_bytes, mb_to_bytes(4096)) ||
           fail(err, ERROR_DISK_LIMIT,
                "the session holds %" PRId64 " MiB, far over its `limits.disk_mb` of %" PRId64
                ", and runs no cell until files are deleted through the API or the limit is raised",
                used.bytes / (int64_t)MIB, session->settings.disk_mb);
}

bool disk_is_over_limit(const struct session *session)
{
    return exceeds(session->disk.used, limit_of(session));
}

/* Judging */

static const char *describe_problem(const struct session *session)
{
    if (session->disk.used.entries > most_entries())
        return "the session has too many files, or folders nested too deeply";
    if (disk_is_over_limit(session))
        return "the session went over its limit, and its background processes were stopped too";
    return "the server's own disk is nearly full";
}

/* First the cell and the background processes. If it still grows, the kernel is the writer. */
static void stop_writers(struct session *session, bool whole_sandbox)
{
    struct disk *disk = &session->disk;
    whole_sandbox |= disk->warned && !session_is_running(session);
    disk->warned = true;
    disk->lenient_until_us = clock_now_us() + LENIENCE_US;
    log_line("session %s: out of disk: %s", session->id, disk->problem);
    trail_stopped(session, "out_of_disk", disk->problem);

    bool unattended = !session_is_running(session);
    commands_stop(session, NULL, STOP_DISK);
    kernels_for_each (kernel, session) {
        if (kernel->running != NULL)
            kernel_stop(kernel, kernel->running, STOP_DISK);
        if (unattended)
            kernel->notice =
                whole_sandbox
                    ? "the kernel was reset, because it kept writing with no disk left"
                    : "background processes were stopped, because they wrote with no disk left";
    }
    if (whole_sandbox)
        kernel_guest_lost(session, "it kept writing with no disk left");
    else
        link_send(&session->guest->link, STREAM_SANDBOX, MESSAGE_KILL_BACKGROUND, slice_of(""));
}

/* Whether growth that this count found came from writers that have been stopped already. */
static bool already_stopped(const struct session *session, const struct count *count)
{
    bool any_runs = false;
    kernels_for_each (kernel, session) {
        if (kernel->running != NULL && kernel->running->stop != STOP_DISK)
            return false;
        any_runs |= kernel->running != NULL;
    }
    return any_runs || count->started_us < session->disk.lenient_until_us;
}

static void judge(struct session *session, const struct count *count)
{
    struct disk *disk = &session->disk;
    struct error unused;

    /* A count that overlaps the end of an upload may find it before room has been made for that. */
    bool grew = exceeds(count->size,
                        sum(allowance(session), (struct tree_size){ UPLOAD_OVERHEAD.bytes, 0 }));
    bool accused = disk->counted && grew && !already_stopped(session, count);
    bool evades = count->evasive && disk->shortage != 0 &&
                  count->fall_mark.bytes - disk->fall_mark.bytes > SLACK.bytes;
    bool new_baseline = grew || disk->shortage != count->shortage;

    disk->used = count->size;
    disk->fall_mark = count->fall_mark;
    disk->shortage = count->shortage;
    disk->counted = true;
    if (!exceeds(disk->used, limit_of(session)) && disk->shortage == 0) {
        disk->tolerated = (struct tree_size){ 0 };
        disk->warned = false;
    } else {
        disk->tolerated = new_baseline ? sum(disk->used, SLACK)
                                       : smaller(disk->tolerated, sum(disk->used, SLACK));
    }

    bool far_over = !disk_check_session(session, &unused);
    if (accused || evades || far_over)
        disk->problem = describe_problem(session);
    if (far_over) {
        kernels_for_each (kernel, session)
            kernel_cancel_queue(kernel, STOP_DISK);
        disk->clear_tmp = disk->wanted = !count->clear_tmp; /* The API cannot reach /tmp. */
    }
    if (guest_running(session) != NULL && (accused || evades || far_over))
        stop_writers(session, evades || far_over);
}

/* Counting */

/* Saved variables are not the session's files, but it may still hold them open, and add to them. */
static int64_t added_to_save(const struct count *count)
{
    int64_t added = 0;
    for (size_t i = 0; i < count->saves.count; i++)
        added += save_files_measure(count->session->id, count->saves.of[i].number) -
                 count->saves.of[i].bytes;
    return added > SLACK.bytes ? added : 0;
}

static int64_t free_of_charge(const struct count *count)
{
    int64_t outgoing =
        count->saving_bytes > 0 ? save_files_measure(count->session->id, SAVE_OUTGOING) : 0;
    return MIN(outgoing, count->saving_bytes);
}

static void run_count(struct job *job)
{
    struct count *count = CONTAINER_OF(job, struct count, job);
    if (count->clear_tmp)
        workspace_clear_tmp(count->session->id);

    int64_t before_us = clock_thread_us();

    /* Meanwhile the save that is being written may grow, or be taken away. */
    int64_t free_before = free_of_charge(count);
    count->size = sum(workspace_measure(count->session->id, most_entries()),
                      site_measure(count->session->id));
    int64_t free_after = free_of_charge(count);
    count->size.bytes =
        MAX(count->size.bytes + added_to_save(count) - MAX(free_before, free_after), 0);
    if (count->token != NULL)
        count->size.bytes += count->backend->deleted_bytes(
            count->token, host.device, count->shortage != 0 ? &count->evasive : NULL);
    count->cost_us = clock_thread_us() - before_us;
}

static bool is_saving(const struct session *session)
{
    kernels_for_each (kernel, session)
        if (saves_wanted(kernel))
            return true;
    return false;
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
        .backend = guest != NULL ? guest->backend : NULL,
        .token = guest != NULL ? xstrdup(guest->backend->identify(guest->sandbox)) : NULL,
        .clear_tmp = disk->clear_tmp,
        .settles = disk->settling,
        .saves = saves_list(session),
        .saving_bytes = is_saving(session) && host.shortage == 0 ? saves_most_bytes(session) : 0,
        .save_changes = session->saves.changes,
        .shortage = host.shortage,
        .started_us = clock_now_us(),
        .fall_mark = host.fallen,
    };
    list_init(&count->waiters);
    list_move_all(&count->waiters, &disk->waiters);
    disk->wanted = disk->settling = disk->clear_tmp = false;
    disk->exact = !session_is_running(session) || count->settles;
    work_submit(disk->cost_us > SLOW_COST_US ? LANE_MEASURE_LARGE : LANE_MEASURE, &count->job,
                run_count, on_counted);
}

static void on_counted(struct job *job)
{
    struct count *count = CONTAINER_OF(job, struct count, job);
    struct session *session = count->session;
    struct disk *disk = &session->disk;
    disk->counted_us = clock_now_us();
    disk->cost_us = MAX(count->cost_us, LEAST_COST_US);

    /* A save that began or moved during the count may have been taken for one of its files. */
    if (count->save_changes == session->saves.changes) {
        judge(session, count);
    } else {
        list_move_all(&disk->waiters, &count->waiters);
        disk->wanted = true;
    }

    /* Whoever waits should see the figures from after /tmp has been emptied. */
    if (disk->clear_tmp)
        list_move_all(&disk->waiters, &count->waiters);
    if (count->settles)
        kernels_for_each (kernel, session)
            kernel_disk_settled(kernel);
    waiters_finish(&count->waiters, NULL);

    disk->count = NULL;
    if (disk->wanted || disk->settling || !list_empty(&disk->waiters))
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

void disk_refresh(struct session *session, struct waiter *waiter)
{
    const struct disk *disk = &session->disk;
    if (disk->cost_us > SLOW_COST_US && disk->exact &&
        clock_now_us() - disk->counted_us < disk->cost_us * COST_SHARE)
        waiter->done(waiter, NULL);
    else
        disk_count(session, waiter);
}

bool disk_should_count(struct session *session, int64_t duration_us)
{
    struct disk *disk = &session->disk;
    look_at_host();
    disk->exact = false;

    /* One that is over its limit is counted too, so that cleaning up is noticed. */
    return suspect(session) || disk->tolerated.bytes > 0 ||
           duration_us > disk->cost_us * COST_SHARE;
}

bool disk_settle(struct session *session, int64_t duration_us)
{
    if (!disk_should_count(session, duration_us))
        return false;
    session->disk.settling = true;
    disk_count(session, NULL);
    return true;
}

/* Uploads */

bool disk_unsure(const struct session *session, int64_t bytes)
{
    const struct disk *disk = &session->disk;
    look_at_host();
    return !disk->counted ||
           exceeds(sum(at_most(disk), (struct tree_size){ disk->reserved_bytes + bytes, 1 }),
                   limit_of(session));
}

bool disk_check_room(const struct session *session, int64_t bytes, struct error *err)
{
    const struct disk *disk = &session->disk;
    if (disk->used.entries >= limits.max_files)
        return fail(err, ERROR_DISK_LIMIT,
                    "the session has its limit of %" PRId64 " files (max_files); delete some",
                    limits.max_files);
    return bytes <= limit_of(session).bytes - disk->used.bytes - disk->reserved_bytes ||
           fail(err, ERROR_DISK_LIMIT,
                "the upload would take the session past its limit of %" PRId64
                " MiB (`limits.disk_mb`), of which %" PRId64
                " are used. Delete files, or raise the limit",
                session->settings.disk_mb, disk->used.bytes / (int64_t)MIB);
}

bool disk_reserve(struct session *session, int64_t bytes, struct error *err)
{
    if (!disk_check_room(session, bytes, err))
        return false;
    session->disk.reserved_bytes += bytes;
    return true;
}

void disk_unreserve(struct session *session, int64_t bytes, bool now_used)
{
    struct disk *disk = &session->disk;
    disk->reserved_bytes -= bytes;
    if (!now_used)
        return;
    disk->used = sum(disk->used, (struct tree_size){ bytes, 1 });
    disk->exact = false; /* It may have replaced a file. */

    /* It was let in, so it must not be held against the next cell. */
    if (exceeds(sum(at_most(disk), UPLOAD_OVERHEAD), allowance(session)))
        disk->tolerated =
            sum(sum(allowance(session), UPLOAD_OVERHEAD), (struct tree_size){ bytes, 0 });
}

/* Watching */

/* Sessions that have a sandbox. Those that used no processor between two looks are asleep. */
static struct {
    struct list awake, asleep;
    struct tree_size fallen; /* These two as they were when all sleepers were last considered. */
    unsigned shortage;
} watched = { .awake = { &watched.awake, &watched.awake },
              .asleep = { &watched.asleep, &watched.asleep } };

static void move_to(struct list *list, struct disk *disk)
{
    list_remove(&disk->node);
    list_append(list, &disk->node);
}

enum finding { NOT_DUE, FOUND_AWAKE, FOUND_ASLEEP };

static enum finding look_at(struct session *session, int64_t now_us)
{
    struct disk *disk = &session->disk;
    bool running = session_is_running(session);
    int64_t interval_us =
        MAX(disk->cost_us * COST_SHARE, running ? BUSY_RECOUNT_US : IDLE_RECOUNT_US);
    if (disk->count != NULL || (now_us - disk->counted_us < interval_us && !suspect(session)))
        return NOT_DUE;

    /* One that has not run since it was last counted has not written. */
    int64_t cpu_us = session->guest->backend->cpu_us(session->guest->sandbox);
    bool stirred = cpu_us != disk->cpu_mark_us || disk->shortage != host.shortage;
    disk->cpu_mark_us = cpu_us;
    if (stirred) {
        disk_count(session, NULL);
    } else {
        disk->fall_mark = host.fallen;
        disk->counted_us = now_us;
    }
    return stirred || running ? FOUND_AWAKE : FOUND_ASLEEP;
}

static void look_at_sleepers(int64_t now_us)
{
    if (exceeds(host.fallen, sum(watched.fallen, SLACK)) || host.shortage != watched.shortage) {
        watched.fallen = host.fallen;
        watched.shortage = host.shortage;
        list_for_each (session, &watched.asleep, struct session, disk.node)
            if (suspect(session))
                disk_watch(session);
    }
    for (int i = 0; i < SLEEPERS_PER_TICK && !list_empty(&watched.asleep); i++) {
        struct session *session = list_first(&watched.asleep, struct session, disk.node);
        bool woke = look_at(session, now_us) == FOUND_AWAKE;
        move_to(woke ? &watched.awake : &watched.asleep, &session->disk);
    }
}

static void on_tick(struct timer *timer)
{
    int64_t now_us = clock_now_us();
    look_at_host();
    look_at_sleepers(now_us);
    list_for_each (session, &watched.awake, struct session, disk.node)
        if (look_at(session, now_us) == FOUND_ASLEEP)
            move_to(&watched.asleep, &session->disk);
    timer_start(timer, TICK_MS, on_tick);
}

void disk_watch(struct session *session)
{
    if (session->phase != SESSION_POOLED && guest_running(session) != NULL)
        move_to(&watched.awake, &session->disk);
}

void disk_unwatch(struct session *session)
{
    list_remove(&session->disk.node);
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
    *disk = (struct disk){ .fall_mark = host.fallen,
                           .counted_us = clock_now_us(),
                           .cost_us = LEAST_COST_US,
                           .counted = true };
    list_init(&disk->waiters);
    list_init(&disk->node);
}
