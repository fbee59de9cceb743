/*
 * The messages that one client has yet to get.
 *
 * A request's answers are `paced` for the client that made it: they wait for it, and so need no
 * bound here. All others are loose, and if those pile up the oldest outputs give way to a notice.
 */
#pragma once

#include "server/jupyter/message.h"
#include "server/limits/budget.h"

struct outbox {
    struct list letters;
    struct charge charge; /* For all of them. */
    size_t loose_bytes;
    bool sending; /* The first is on its way. */
};

void outbox_init(struct outbox *outbox, struct account *account);
void outbox_drop(struct outbox *outbox);

void outbox_add(struct outbox *outbox, struct message *message, bool paced);

/* The first one's text, or nothing. It lasts until one of the next two is called. */
struct slice outbox_start_sending(struct outbox *outbox);
void outbox_finish_sending(struct outbox *outbox);

/* The connection is lost. What was on its way will be sent again, and all are now loose. */
void outbox_loosen(struct outbox *outbox);

/* Keeps the loose ones within `most_bytes`. False if that cannot be done by dropping outputs. */
bool outbox_trim(struct outbox *outbox, size_t most_bytes);
