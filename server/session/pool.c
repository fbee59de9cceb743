#include "server/session/pool.h"

#include <stdio.h>

#include "server/limits/limits.h"

enum {
    REFILL_DELAY_MS = 5, /* Lets the claimer's first cell have the processor. */
    CHECK_INTERVAL_MS = 1000,
    WARM_UP_TIMEOUT_S = 60,
};

static struct {
    struct list ready;
    struct session *warming; /* One at a time, to leave room for the sessions in use. */
    struct waiter *proven;
    size_t proven_count; /* Of templates. */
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

static void on_refill(struct timer *timer);

static void on_warm(struct execution *execution)
{
    struct session *session = pool.warming;
    struct error err;
    bool ok = execution->status == STATUS_OK;
    error_set(&err, ERROR_INTERNAL, "%s", buffer_slice(&execution->error[ERROR_MESSAGE].head).data);
    if (templates.count > 1)
        error_prefix(&err, "template %s", session->settings.template);
    execution_unref(execution);
    pool.warming = NULL;
    if (pool.stopped)
        return;

    if (ok && shortfall(templates_find(session->settings.template)) > 0)
        list_append(&pool.ready, &session->node);
    else
        discard(session);
    timer_start(&pool.refill, ok ? 0 : CHECK_INTERVAL_MS, on_refill);

    struct waiter *proven = pool.proven;
    if (proven != NULL && (!ok || ++pool.proven_count == templates.count)) {
        pool.proven = NULL;
        proven->done(proven, ok ? NULL : &err);
    }
}

static void warm_one(const struct template *template)
{
    const struct execution_request empty = {
        .code = slice_of(""),
        .timeout_s = WARM_UP_TIMEOUT_S,
        .max_output_chars = 1000,
        .silent = true,
        .done = on_warm,
    };
    struct error unused;
    struct session *session = pool.warming = session_new(NULL);
    snprintf(session->settings.template, sizeof session->settings.template, "%s", template->name);
    kernel_enqueue(&session->kernel, execution_new(&empty, &unused));
}

/* In turns, so that a template that has stopped working keeps no other's pool empty. Or NULL. */
static const struct template *next_to_fill(void)
{
    static size_t last;
    for (size_t tried = 0; tried < templates.count; tried++)
        if (shortfall(&templates.of[last = (last + 1) % templates.count]) > 0)
            return &templates.of[last];
    return NULL;
}

static void on_refill(struct timer *timer)
{
    struct error unused;
    const struct template *template;
    timer_start(timer, CHECK_INTERVAL_MS, on_refill);
    if (pool.warming != NULL)
        return;
    if (pool.proven != NULL)
        warm_one(&templates.of[pool.proven_count]);
    else if ((template = next_to_fill()) != NULL && disk_check_host(&unused) &&
             !guest_backend->exhausted())
        warm_one(template);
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
    pool.proven_count = 0;
    on_refill(&pool.refill);
}

void pool_stop(void)
{
    pool.stopped = true;
    timer_stop(&pool.refill);
    if (pool.warming != NULL)
        discard(pool.warming);
    list_for_each (session, &pool.ready, struct session, node)
        discard(session);
}
