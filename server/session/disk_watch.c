/* Following the host's free space, and having sessions counted when they may have written. */
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/session/disk_parts.h"
#include "server/store/state.h"

enum {
    TICK_MS = 50,
    BUSY_RECOUNT_US = 250000,
    IDLE_RECOUNT_US = 2000000,
    SLEEPERS_PER_TICK = 4, /* So that an idle server costs the same, however many it has. */
};

struct host_disk host_disk;

void disk_look_at_host(void)
{
    struct statvfs status;
    if (statvfs(STATE_SESSIONS, &status) < 0)
        return;
    struct tree_size now = { (int64_t)(status.f_bavail * status.f_frsize),
                             (int64_t)status.f_favail };
    int64_t fall_bytes = MAX(host_disk.free.bytes - now.bytes, 0);

    /* Where inodes are not counted, as on btrfs, a file still takes some bytes. */
    bool counts_inodes = status.f_files > 0;
    host_disk.fallen.entries +=
        counts_inodes ? MAX(host_disk.free.entries - now.entries, 0) : fall_bytes / 128;
    host_disk.fallen.bytes += fall_bytes;
    host_disk.free = now;

    /* The floor is also an inode for each of its MiB. */
    if (now.bytes >= mb_to_bytes(limits.min_free_disk_mb) &&
        (!counts_inodes || now.entries >= limits.min_free_disk_mb))
        host_disk.shortage = 0;
    else if (host_disk.shortage == 0)
        host_disk.shortage = ++host_disk.shortages;
}

bool disk_check_host(struct error *err)
{
    disk_look_at_host();
    return host_disk.shortage == 0 || fail(err, ERROR_SERVER_FULL,
                                           "the server is low on disk (min_free_disk_mb); delete "
                                           "sessions or files, or try again later");
}

/* Sessions that have a sandbox. Those that used no processor between two looks are asleep. */
static struct {
    struct timer tick;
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
        MAX(disk->cost_us * DISK_COST_SHARE, running ? BUSY_RECOUNT_US : IDLE_RECOUNT_US);
    if (disk->count != NULL || (now_us - disk->counted_us < interval_us && !disk_suspects(session)))
        return NOT_DUE;

    /* One that has not run since it was last counted has not written. */
    int64_t cpu_us = session->guest->backend->cpu_us(session->guest->sandbox);
    bool stirred = cpu_us != disk->cpu_mark_us || disk->shortage != host_disk.shortage;
    disk->cpu_mark_us = cpu_us;
    if (stirred) {
        disk_count(session, NULL);
    } else {
        disk->fall_mark = host_disk.fallen;
        disk->counted_us = now_us;
    }
    return stirred || running ? FOUND_AWAKE : FOUND_ASLEEP;
}

static void look_at_sleepers(int64_t now_us)
{
    if (tree_exceeds(host_disk.fallen, tree_sum(watched.fallen, DISK_SLACK)) ||
        host_disk.shortage != watched.shortage) {
        watched.fallen = host_disk.fallen;
        watched.shortage = host_disk.shortage;
        list_for_each (session, &watched.asleep, struct session, disk.node)
            if (disk_suspects(session))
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
    disk_look_at_host();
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
        host_disk.device = folder.st_dev;
    on_tick(&watched.tick);
}
