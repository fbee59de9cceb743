#include "server/session/pool.h"

#include "server/limits.h"

enum {
    REFILL_DELAY_MS = 5, /* Lets the claimer's first cell have the processor. */
    CHECK_INTERVAL_MS = 1000,
    WARM_UP_TIMEOUT_S = 60,
};

static struct {
    struct list ready;
    struct session *warming; /* One at a time, to leave room for the sessions in use. */
    struct waiter *proven;
    struct timer refill;
    bool stopped;
} pool = { .ready = { &pool.ready, &pool.ready } };

static void discard(struct session *session)
{
    struct error closed = { ERROR_UNAVAILABLE, "" };
    list_remove(&session->node);
    kernel_close(&session->kernel, STOP_SHUTDOWN, &closed);
    session_unref(session);
}

size_t pool_ready(void)
{
    size_t count = 0;
    list_for_each (session, &pool.ready, struct session, node) {
        if (session->kernel.state == KERNEL_IDLE)
            count++;
        else
            discard(session); /* Something killed it while it waited. */
    }
    return count;
}

static void on_refill(struct timer *timer);

static void on_warm(struct execution *execution)
{
    struct session *session = pool.warming;
    struct waiter *proven = pool.proven;
    struct error err;
    bool ok = execution->status == STATUS_OK;
    error_set(&err, ERROR_INTERNAL, "%s", buffer_slice(&execution->error[ERROR_MESSAGE].head).data);
    execution_unref(execution);
    pool.warming = NULL;
    pool.proven = NULL;
    if (pool.stopped)
        return;

    if (ok && limits.pool > 0)
        list_append(&pool.ready, &session->node);
    else
        discard(session);
    timer_start(&pool.refill, ok ? 0 : CHECK_INTERVAL_MS, on_refill);
    if (proven != NULL)
        proven->done(proven, ok ? NULL : &err);
}

static void warm_one(void)
{
    const struct execution_request empty = {
        .code = slice_of(""),
        .timeout_s = WARM_UP_TIMEOUT_S,
        .max_output_chars = 1000,
        .silent = true,
        .done = on_warm,
    };
    struct error unused;
    pool.warming = session_new(NULL);
    kernel_enqueue(&pool.warming->kernel, execution_new(&empty, &unused));
}

static void on_refill(struct timer *timer)
{
    struct error unused;
    if (pool.warming == NULL && pool_ready() < (size_t)limits.pool && disk_check_host(&unused) &&
        !guest_backend->exhausted())
        warm_one();
    timer_start(timer, CHECK_INTERVAL_MS, on_refill);
}

struct session *pool_claim(void)
{
    if (pool_ready() == 0)
        return NULL;
    struct session *session = list_first(&pool.ready, struct session, node);
    list_remove(&session->node);
    timer_start(&pool.refill, REFILL_DELAY_MS, on_refill);
    return session;
}

void pool_start(struct waiter *proven)
{
    pool.proven = proven;
    warm_one();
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
