#include "server/session/tally.h"

#include "base/table.h"
#include "server/session/session.h"
#include "server/session/twin.h"

enum { RECORD_BYTES = 16 * KIB }; /* What a kept session costs even without files. */

static struct table tenants;
static struct tally server;
static struct list touched = { &touched, &touched };

static struct tally *sum_of(const char *tenant)
{
    return table_get(&tenants, tenant, sizeof(struct tally));
}

/* What is waiting behind a pause will resume the session without asking again. */
bool tally_takes_room(const struct session *session)
{
    if (!session->paused || session->guest != NULL)
        return true;
    kernels_for_each (kernel, session)
        if (kernel->queue_length > 0 || !list_empty(&kernel->waiters))
            return true;
    return false;
}

int64_t tally_memory_mb(const struct settings *settings)
{
    return settings->limits.memory_mb + twin_most_mb(settings);
}

static struct tally count(const struct session *session)
{
    if (session->phase == SESSION_ENDED) {
        int64_t bytes = session->disk.used.bytes + (int64_t)session->history_bytes + RECORD_BYTES;
        return (struct tally){ .kept_bytes = session->files_until_ms > 0 ? bytes : 0 };
    }
    bool live = tally_takes_room(session);
    return (struct tally){ .sessions = 1,
                           .live = live,
                           .paused = session->paused || session->pausing,
                           .memory_mb = live ? tally_memory_mb(&session->settings) : 0 };
}

static void replace(struct tally *sum, struct tally old, struct tally new)
{
    sum->sessions += new.sessions - old.sessions;
    sum->live += new.live - old.live;
    sum->paused += new.paused - old.paused;
    sum->memory_mb += new.memory_mb - old.memory_mb;
    sum->kept_bytes += new.kept_bytes - old.kept_bytes;
}

static void set_part(struct session *session, struct tally counted)
{
    replace(&server, session->part.counted, counted);
    replace(sum_of(session->tenant), session->part.counted, counted);
    session->part.counted = counted;
}

/* A session has one reference to itself, and each of its sandboxes has another. */
static bool is_at_rest(const struct session *session)
{
    const struct tally *counted = &session->part.counted;
    return session->references == 1 + session->guests && !(counted->live && counted->paused);
}

static void count_touched(void)
{
    list_for_each (session, &touched, struct session, part.node) {
        set_part(session, count(session));
        if (is_at_rest(session))
            list_remove(&session->part.node);
    }
}

struct tally tally_of_server(void)
{
    count_touched();
    return server;
}

struct tally tally_of_tenant(const char *tenant)
{
    count_touched();
    return *sum_of(tenant);
}

void tally_touch(struct session *session)
{
    if (session->tenant != NULL && list_empty(&session->part.node))
        list_append(&touched, &session->part.node);
}

void tally_forget(struct session *session)
{
    list_remove(&session->part.node);
    if (session->tenant != NULL)
        set_part(session, (struct tally){ 0 });
}
