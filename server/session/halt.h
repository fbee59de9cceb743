/* A turn in every kernel of a session at once, for a pause or a fork. */
#pragma once

#include "server/session/kernel.h"

struct halt {
    struct session *session;
    bool in_force;

    struct kernel *kernel; /* Being waited for. */
    struct turn turn;
    struct waiter *waiter;
};

/* After the cells that came before. The caller keeps the session, and must end the halt. */
void halt_begin(struct halt *halt, struct session *session, struct waiter *waiter);

/* While it is in force: as saves_request, for each kernel. */
void halt_save(struct halt *halt, struct waiter *waiter);

/* Harmless to repeat, or if it never came into force. */
void halt_end(struct halt *halt);
