#include "server/session/leftovers.h"

#include "server/session/session.h"
#include "server/workspace/save_files.h"

static struct list queue = { &queue, &queue };

static struct {
    struct job job;
    struct session *session; /* NULL unless the job is under way. */
    struct save_list spared;
} removal;

static void run_removal(struct job *job)
{
    save_files_tidy(removal.session->id, &removal.spared);
}

static void on_removed(struct job *job)
{
    struct session *session = removal.session;
    removal.session = NULL;
    list_remove(&session->leftovers.node);
    waiters_finish(&session->leftovers.waiters, NULL);
    session_unref(session);
    leftovers_remove();
}

void leftovers_remove(void)
{
    struct error stopping;
    struct session *next = list_first(&queue, struct session, leftovers.node);
    if (removal.session != NULL || next == NULL ||
        (list_empty(&next->leftovers.waiters) && !sessions_check_serving(&stopping)))
        return;
    removal.session = session_ref(next);
    removal.spared = saves_list(next);
    work_submit(LANE_SETUP, &removal.job, run_removal, on_removed);
}

void leftovers_suspect(struct session *session)
{
    list_init(&session->leftovers.waiters);
    list_append(&queue, &session->leftovers.node);
}

bool leftovers_remain(const struct session *session)
{
    return !list_empty(&session->leftovers.node);
}

void leftovers_wait(struct session *session, struct waiter *waiter)
{
    struct leftovers *leftovers = &session->leftovers;
    if (!leftovers_remain(session)) {
        waiter->done(waiter, NULL);
        return;
    }
    list_append(&leftovers->waiters, &waiter->node);
    list_remove(&leftovers->node);
    list_append(queue.next, &leftovers->node);
    leftovers_remove();
}
