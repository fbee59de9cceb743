/* Starting the session core: loading what the last server left, and proving that sandboxes work. */
#include <fcntl.h>

#include "base/fd.h"
#include "server/session/directory.h"
#include "server/session/hoarding.h"
#include "server/session/pool.h"
#include "server/session/standing.h"
#include "server/store/journal.h"
#include "server/store/records.h"
#include "server/store/state.h"
#include "server/workspace/workspace.h"

static bool restore(const struct record *record, struct error *err)
{
    struct session *session = session_new(record->id);
    directory_add(session, record->tenant, record->time_ms);
    if (record->settings == NULL) {
        session_mark_ended(session, record->reason, record->files_until_ms);
        disk_count(session, NULL);
        return true;
    }
    session->phase = SESSION_OPEN;
    session->disk.counted = false;
    if (!standing_load(session, record, err))
        return false;
    directory_sort_in(session);
    leftovers_suspect(session);
    directory_take_name(session);
    session_start_lifetime(session);
    lease_start(session);
    session_start_idle(session);
    return true;
}

/* Pooled and one-shot sessions, and ended ones whose removal was cut short. */
static void remove_strays(void)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, STATE_SESSIONS);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;)
        if (strlen(entry->d_name) == SESSION_ID_DIGITS && directory_look_up(entry->d_name) == NULL)
            session_unref(session_new(entry->d_name));
    incoming_discard_all();
}

static struct waiter *starter;

static void on_proven(struct waiter *proof, const struct error *err)
{
    leftovers_remove(); /* Any sooner, it would slow the start. */
    starter->done(starter, err);
}

bool sessions_start(struct waiter *proven, struct error *err)
{
    static struct waiter proof = { .done = on_proven };
    disk_start();
    hoarding_start();
    if (!journal_recover(err) || !records_load(restore, err))
        return false;
    remove_strays();
    starter = proven;
    pool_start(&proof);
    return true;
}
