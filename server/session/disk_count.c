/* Counting a session's files, on a worker. */
#include <sys/param.h>

#include "base/clock.h"
#include "server/packages/site.h"
#include "server/session/disk_parts.h"
#include "server/workspace/save_files.h"
#include "server/workspace/workspace.h"

enum { SLOW_COST_US = 10000, LET_GO_PATIENCE_MS = 1000 };

/* Saved variables are not the session's files, but it may still hold them open, and add to them. */
static int64_t added_to_save(const struct count *count)
{
    int64_t added = 0;
    for (size_t i = 0; i < count->saves.count; i++)
        added += save_files_measure(count->session->id, count->saves.of[i].number) -
                 count->saves.of[i].bytes;
    return added > DISK_SLACK.bytes ? added : 0;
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
    count->size = tree_sum(workspace_measure(count->session->id, disk_most_entries()),
                           site_measure(count->session->id));
    int64_t free_after = free_of_charge(count);
    count->size.bytes =
        MAX(count->size.bytes + added_to_save(count) - MAX(free_before, free_after), 0);
    if (count->token != NULL)
        count->deleted_bytes = count->backend->deleted_bytes(
            count->token, host_disk.device, count->shortage != 0 ? &count->evasive : NULL);
    count->size.bytes += count->deleted_bytes;
    count->cost_us = clock_thread_us() - before_us;
}

static bool is_saving(const struct session *session)
{
    kernels_for_each (kernel, session)
        if (saves_wanted(kernel))
            return true;
    return false;
}

/* One that is being written, or that a server which died was writing. */
static bool excuses_outgoing_save(const struct session *session)
{
    return (is_saving(session) && host_disk.shortage == 0) || leftovers_remain(session);
}

static void on_counted(struct job *job);

static void submit(struct count *count)
{
    work_submit(count->session->disk.cost_us > SLOW_COST_US ? LANE_MEASURE_LARGE : LANE_MEASURE,
                &count->job, run_count, on_counted);
}

static void start_count(struct session *session)
{
    struct disk *disk = &session->disk;
    const struct guest *guest = guest_running(session);
    struct count *count = disk->count = xcalloc(1, sizeof *count);
    disk_look_at_host();
    *count = (struct count){
        .session = session_ref(session),
        .backend = guest != NULL ? guest->backend : NULL,
        .token = guest != NULL ? xstrdup(guest->backend->identify(guest->sandbox)) : NULL,
        .clear_tmp = disk->clear_tmp,
        .settles = disk->settling,
        .saves = saves_list(session),
        .saving_bytes = excuses_outgoing_save(session) ? saves_most_bytes(session) : 0,
        .save_changes = session->saves.changes,
        .shortage = host_disk.shortage,
        .started_us = clock_now_us(),
        .fall_mark = host_disk.fallen,
    };
    list_init(&count->waiters);
    list_move_all(&count->waiters, &disk->waiters);
    disk->wanted = disk->settling = disk->clear_tmp = false;
    disk->exact = !session_is_running(session) || count->settles;
    submit(count);
}

static void on_second_look(struct timer *timer)
{
    submit(CONTAINER_OF(timer, struct count, second_look));
}

void disk_look_again(struct session *session)
{
    struct count *count = session->disk.count;
    if (count != NULL && timer_running(&count->second_look))
        timer_start(&count->second_look, 0, on_second_look);
}

/* Deleted files that only the back end's cache holds are not to be held against the session. */
static bool ask_to_let_go(struct count *count)
{
    struct session *session = count->session;
    struct guest *guest = guest_running(session);
    bool matters =
        count->deleted_bytes != session->disk.deleted_bytes || disk_is_over_limit(session);
    if (guest == NULL || !guest->backend->caches_open_files || count->deleted_bytes == 0 ||
        !matters || count->is_second_look || count->clear_tmp || count->shortage != 0)
        return false;
    count->is_second_look = true;
    link_send(&guest->link, STREAM_SANDBOX, MESSAGE_LET_GO, slice_of(""));
    timer_start(&count->second_look, LET_GO_PATIENCE_MS, on_second_look);
    return true;
}

static void on_counted(struct job *job)
{
    struct count *count = CONTAINER_OF(job, struct count, job);
    struct session *session = count->session;
    struct disk *disk = &session->disk;
    if (ask_to_let_go(count))
        return;
    disk->deleted_bytes = count->deleted_bytes;
    disk->counted_us = clock_now_us();
    disk->cost_us = MAX(count->cost_us, DISK_LEAST_COST_US);

    /* A save that began or moved during the count may have been taken for one of its files. */
    if (count->save_changes == session->saves.changes) {
        disk_judge(session, count);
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
        clock_now_us() - disk->counted_us < disk->cost_us * DISK_COST_SHARE)
        waiter->done(waiter, NULL);
    else
        disk_count(session, waiter);
}

bool disk_should_count(struct session *session, int64_t duration_us)
{
    struct disk *disk = &session->disk;
    disk_look_at_host();
    disk->exact = false;

    /* One that is over its limit is counted too, so that cleaning up is noticed. */
    return disk_suspects(session) || disk->tolerated.bytes > 0 ||
           duration_us > disk->cost_us * DISK_COST_SHARE;
}

bool disk_settle(struct session *session, int64_t duration_us)
{
    if (!disk_should_count(session, duration_us))
        return false;
    session->disk.settling = true;
    disk_count(session, NULL);
    return true;
}
