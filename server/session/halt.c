#include "server/session/halt.h"

#include "server/session/session.h"

static bool move_on(struct halt *halt)
{
    halt->kernel = list_after(&halt->session->kernels, halt->kernel, struct kernel, node);
    return halt->kernel != NULL;
}

/* Always in the same order, so that two cannot wait for each other. An error closes them all. */
static void on_turn(struct waiter *waiter, const struct error *err)
{
    struct halt *halt = CONTAINER_OF(waiter, struct halt, turn.waiter);
    if (err == NULL && move_on(halt)) {
        kernel_take_turn(halt->kernel, &halt->turn);
        return;
    }
    halt->in_force = halt->session->halted = err == NULL;
    halt->waiter->done(halt->waiter, err);
}

void halt_begin(struct halt *halt, struct session *session, struct waiter *waiter)
{
    *halt = (struct halt){ .session = session,
                           .kernel = &session->kernel,
                           .turn.waiter.done = on_turn,
                           .waiter = waiter };
    kernel_take_turn(halt->kernel, &halt->turn);
}

static void on_saved(struct waiter *waiter, const struct error *err)
{
    struct halt *halt = CONTAINER_OF(waiter, struct halt, turn.waiter);
    if (err == NULL && move_on(halt))
        saves_request(halt->kernel, waiter);
    else
        halt->waiter->done(halt->waiter, err);
}

void halt_save(struct halt *halt, struct waiter *waiter)
{
    halt->kernel = &halt->session->kernel;
    halt->waiter = waiter;
    halt->turn.waiter.done = on_saved;
    saves_request(halt->kernel, &halt->turn.waiter);
}

void halt_end(struct halt *halt)
{
    struct session *session = halt->session;
    if (!halt->in_force)
        return;
    halt->in_force = session->halted = false;
    kernels_for_each (kernel, session)
        kernel->held = false;
    kernels_advance(session);
}
