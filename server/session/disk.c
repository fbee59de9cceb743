#include "server/session/disk.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/limits/limits.h"
#include "server/session/disk_parts.h"

/* For the writers to die, and for what they wrote last to be counted. */
enum { LENIENCE_US = 500000 };

/* What an upload takes beyond its bytes: the rest of a block, and new folders. */
static const struct tree_size UPLOAD_OVERHEAD = { 64 * KIB, 16 };

/* Sizes and bounds */

static struct tree_size larger(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ MAX(a.bytes, b.bytes), MAX(a.entries, b.entries) };
}

static struct tree_size smaller(struct tree_size a, struct tree_size b)
{
    return (struct tree_size){ MIN(a.bytes, b.bytes), MIN(a.entries, b.entries) };
}

static struct tree_size limit_of(const struct session *session)
{
    return (struct tree_size){ mb_to_bytes(session->settings.disk_mb), limits.max_files };
}

int64_t disk_most_entries(void)
{
    return 2 * limits.max_files + 1000000;
}

/* In a shortage no session may grow, from its first count in that shortage on. */
static struct tree_size allowance(const struct session *session)
{
    const struct disk *disk = &session->disk;
    return host_disk.shortage != 0 && disk->shortage == host_disk.shortage
               ? disk->tolerated
               : larger(limit_of(session), disk->tolerated);
}

/* The most that it can be using, unless a fall was hidden. */
static struct tree_size at_most(const struct disk *disk)
{
    return tree_sum(disk->used,
                    (struct tree_size){ host_disk.fallen.bytes - disk->fall_mark.bytes,
                                        host_disk.fallen.entries - disk->fall_mark.entries });
}

bool disk_suspects(const struct session *session)
{
    const struct disk *disk = &session->disk;
    return !disk->counted || disk->shortage != host_disk.shortage ||
           tree_exceeds(at_most(disk), allowance(session));
}

bool disk_check_session(const struct session *session, struct error *err)
{
    const struct tree_size used = session->disk.used;
    int64_t limit_bytes = limit_of(session).bytes;
    if (used.entries > disk_most_entries())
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
    return tree_exceeds(session->disk.used, limit_of(session));
}

/* Judging */

static const char *describe_problem(const struct session *session)
{
    if (session->disk.used.entries > disk_most_entries())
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

    bool unattended = disk->stopped_between_cells = !session_is_running(session);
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
    bool is_soon = count->started_us < session->disk.lenient_until_us;
    if (is_soon && session->disk.stopped_between_cells)
        return true; /* A cell that has begun since must not get the blame. */

    bool any_runs = false;
    kernels_for_each (kernel, session) {
        if (kernel->running != NULL && kernel->running->stop != STOP_DISK)
            return false;
        any_runs |= kernel->running != NULL;
    }
    return any_runs || is_soon;
}

void disk_judge(struct session *session, const struct count *count)
{
    struct disk *disk = &session->disk;
    struct error unused;

    /* A count that overlaps the end of an upload may find it before room has been made for that. */
    bool grew = tree_exceeds(
        count->size, tree_sum(allowance(session), (struct tree_size){ UPLOAD_OVERHEAD.bytes, 0 }));
    bool accused = disk->counted && grew && !already_stopped(session, count);
    bool evades = count->evasive && disk->shortage != 0 &&
                  count->fall_mark.bytes - disk->fall_mark.bytes > DISK_SLACK.bytes;
    bool new_baseline = grew || disk->shortage != count->shortage;

    disk->used = count->size;
    disk->fall_mark = count->fall_mark;
    disk->shortage = count->shortage;
    disk->counted = true;
    if (!tree_exceeds(disk->used, limit_of(session)) && disk->shortage == 0) {
        disk->tolerated = (struct tree_size){ 0 };
        disk->warned = false;
    } else {
        disk->tolerated = new_baseline ? tree_sum(disk->used, DISK_SLACK)
                                       : smaller(disk->tolerated, tree_sum(disk->used, DISK_SLACK));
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

/* Uploads */

bool disk_unsure(const struct session *session, int64_t bytes)
{
    const struct disk *disk = &session->disk;
    disk_look_at_host();
    return !disk->counted ||
           tree_exceeds(
               tree_sum(at_most(disk), (struct tree_size){ disk->reserved_bytes + bytes, 1 }),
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
    disk->used = tree_sum(disk->used, (struct tree_size){ bytes, 1 });
    disk->exact = false; /* It may have replaced a file. */

    /* It was let in, so it must not be held against the next cell. */
    if (tree_exceeds(tree_sum(at_most(disk), UPLOAD_OVERHEAD), allowance(session)))
        disk->tolerated =
            tree_sum(tree_sum(allowance(session), UPLOAD_OVERHEAD), (struct tree_size){ bytes, 0 });
}

void disk_init(struct disk *disk)
{
    *disk = (struct disk){ .fall_mark = host_disk.fallen,
                           .counted_us = clock_now_us(),
                           .cost_us = DISK_LEAST_COST_US,
                           .counted = true };
    list_init(&disk->waiters);
    list_init(&disk->node);
}
