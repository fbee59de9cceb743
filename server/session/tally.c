#include "server/session/tally.h"

#include <search.h>

#include "server/session/session.h"
#include "server/session/twin.h"

enum { RECORD_BYTES = 16 * KIB }; /* What a kept session costs even without files. */

struct tenant {
    const char *name;
    struct tally tally;
};

static void *tenants;
static struct tally server;
static struct list touched = { &touched, &touched };

static int compare_tenants(const void *a, const void *b)
{
    return strcmp(((const struct tenant *)a)->name, ((const struct tenant *)b)->name);
}

static struct tenant *tenant_named(const char *name)
{
    struct tenant **found = tfind(&(struct tenant){ .name = name }, &tenants, compare_tenants);
    if (found != NULL)
        return *found;
    struct tenant *tenant = xcalloc(1, sizeof *tenant);
    tenant->name = xstrdup(name);
    tsearch(tenant, &tenants, compare_tenants);
    return tenant;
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

static void set_share(struct session *session, struct tally counted)
{
    replace(&server, session->share.counted, counted);
    replace(&tenant_named(session->tenant)->tally, session->share.counted, counted);
    session->share.counted = counted;
}

/* A session has one reference to itself, and each of its sandboxes has another. */
static bool is_at_rest(const struct session *session)
{
    const struct tally *counted = &session->share.counted;
    return session->references == 1 + session->guests && !(counted->live && counted->paused);
}

static void count_touched(void)
{
    list_for_each (session, &touched, struct session, share.node) {
        set_share(session, count(session));
        if (is_at_rest(session))
            list_remove(&session->share.node);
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
    return tenant_named(tenant)->tally;
}

void tally_touch(struct session *session)
{
    if (session->tenant != NULL && list_empty(&session->share.node))
        list_append(&touched, &session->share.node);
}

void tally_forget(struct session *session)
{
    list_remove(&session->share.node);
    if (session->tenant != NULL)
        set_share(session, (struct tally){ 0 });
}
