#include "server/session/pool.h"

#include <stdio.h>

#include "base/log.h"
#include "server/limits/limits.h"

enum {
    REFILL_DELAY_MS = 5, /* Lets the claimer's first cell have the processor. */
    CHECK_INTERVAL_MS = 1000,
    WARM_UP_TIMEOUT_S = 60,
};

static struct {
    struct list ready;

    /* One at a time, to leave room for the sessions in use. But none waits for gVisor's start. */
    struct session *warming[ISOLATION_COUNT];
    enum { TRUSTED, DOUBTED, FAILING } verdicts[TEMPLATES_MAX];
    struct waiter *proven;
    size_t tried_count; /* Of templates. */
    struct timer refill;
    bool stopped;
} pool = { .ready = { &pool.ready, &pool.ready } };

static void discard(struct session *session)
{
    struct error closed = { ERROR_UNAVAILABLE, "" };
    list_remove(&session->node);
    kernels_close(session, STOP_SHUTDOWN, &closed);
    session_unref(session);
}

size_t pool_ready(const struct template *template)
{
    size_t count = 0;
    list_for_each (session, &pool.ready, struct session, node) {
        if (session->kernel.state == KERNEL_IDLE)
            count += strcmp(session->settings.template, template->name) == 0;
        else
            discard(session); /* Something killed it while it waited. */
    }
    return count;
}

static int64_t shortfall(const struct template *template)
{
    return templates.details[templates_index(template)].pool - (int64_t)pool_ready(template);
}

/* Even with no place for it, one is made to learn whether it can be done. */
static bool wants_one(const struct template *template)
{
    return shortfall(template) > 0 || pool.verdicts[templates_index(template)] != TRUSTED;
}

void pool_doubt(const struct template *template)
{
    if (template != NULL && template->isolation == ISOLATION_GVISOR && pool_can_start(template))
        pool.verdicts[templates_index(template)] = DOUBTED;
}

bool pool_can_start(const struct template *template)
{
    return pool.verdicts[templates_index(template)] != FAILING;
}

static void on_refill(struct timer *timer);

/* A server can do without gVisor, as long as some template works. */
static bool go_without(const struct template *template, const struct error *err)
{
    if (template->isolation != ISOLATION_GVISOR)
        return false;
    log_line("a first sandbox did not work: %s", err->message);
    templates.details[templates_index(template)].problem =
        "its first sandbox did not work under gVisor; the server's log says why";
    return true;
}

static void note_try(const struct template *template, bool ok, const struct error *err)
{
    if (!ok && pool_can_start(template))
        log_line("the template %s does not start: %s", template->name, err->message);
    pool.verdicts[templates_index(template)] = ok ? TRUSTED : FAILING;
}

static void end_proof(const struct error *err)
{
    struct waiter *proven = pool.proven;
    pool.proven = NULL;
    proven->done(proven, err);
}

static void on_warm(struct execution *execution)
{
    struct session *session = execution->request.context;
    const struct template *template = templates_find(session->settings.template);
    struct error err;
    bool ok = execution->status == STATUS_OK;
    error_set(&err, ERROR_INTERNAL, "%s", buffer_slice(&execution->error[ERROR_MESSAGE].head).data);
    if (templates.count > 1)
        error_prefix(&err, "template %s", template->name);
    execution_unref(execution);
    pool.warming[template->isolation] = NULL;
    if (pool.stopped)
        return;

    if (template->isolation == ISOLATION_GVISOR && pool.proven == NULL)
        note_try(template, ok, &err);
    if (ok && shortfall(template) > 0)
        list_append(&pool.ready, &session->node);
    else
        discard(session);
    timer_start(&pool.refill, ok ? 0 : CHECK_INTERVAL_MS, on_refill);
    if (pool.proven != NULL && !ok && !go_without(template, &err))
        end_proof(&err);
}

static void warm_one(const struct template *template)
{
    struct session *session = pool.warming[template->isolation] = session_new(NULL);
    const struct execution_request empty = {
        .code = slice_of(""),
        .timeout_s = WARM_UP_TIMEOUT_S,
        .max_output_chars = 1000,
        .silent = true,
        .done = on_warm,
        .context = session,
    };
    struct error unused;
    snprintf(session->settings.template, sizeof session->settings.template, "%s", template->name);
    kernel_enqueue(&session->kernel, execution_new(&empty, &unused));
}

static bool can_warm(const struct template *template)
{
    struct error unused;
    return pool.warming[template->isolation] == NULL && templates_check_usable(template, &unused);
}

static void prove_next(void)
{
    struct error err;
    for (size_t i = 0; i < ISOLATION_COUNT; i++)
        if (pool.warming[i] != NULL)
            return;
    while (pool.tried_count < templates.count) {
        const struct template *template = &templates.of[pool.tried_count++];
        if (can_warm(template)) {
            warm_one(template);
            return;
        }
    }
    bool any_works = false;
    for (size_t i = 0; i < templates.count; i++)
        any_works |= templates_check_usable(&templates.of[i], &err);
    end_proof(any_works ? NULL : &err);
}

/* In turns, so that a template that has stopped working keeps no other's pool empty. */
static void refill(void)
{
    static size_t last[ISOLATION_COUNT];
    struct error unused;
    for (enum isolation kind = 0; kind < ISOLATION_COUNT; kind++) {
        for (size_t tried = 0; tried < templates.count && pool.warming[kind] == NULL; tried++) {
            last[kind] = (last[kind] + 1) % templates.count;
            const struct template *template = &templates.of[last[kind]];
            if (template->isolation == kind && can_warm(template) && wants_one(template) &&
                disk_check_host(&unused) && !templates_backend(template)->exhausted())
                warm_one(template);
        }
    }
}

static void on_refill(struct timer *timer)
{
    timer_start(timer, CHECK_INTERVAL_MS, on_refill);
    if (pool.proven != NULL)
        prove_next();
    if (pool.proven == NULL)
        refill();
}

struct session *pool_claim(const char *template)
{
    list_for_each (session, &pool.ready, struct session, node) {
        if (session->kernel.state == KERNEL_IDLE &&
            strcmp(session->settings.template, template) == 0) {
            list_remove(&session->node);
            timer_start(&pool.refill, REFILL_DELAY_MS, on_refill);
            return session;
        }
    }
    return NULL;
}

void pool_start(struct waiter *proven)
{
    pool.proven = proven;
    pool.tried_count = 0;
    on_refill(&pool.refill);
}

void pool_stop(void)
{
    pool.stopped = true;
    timer_stop(&pool.refill);
    for (size_t i = 0; i < ISOLATION_COUNT; i++)
        if (pool.warming[i] != NULL)
            discard(pool.warming[i]);
    list_for_each (session, &pool.ready, struct session, node)
        discard(session);
}
