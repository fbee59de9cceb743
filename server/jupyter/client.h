/*
 * One client of a kernel. If it gave a `session_id`, it outlasts its connection for a while, and
 * the next connection with that id gets what it has missed.
 */
#pragma once

#include "server/http/websocket.h"
#include "server/jupyter/outbox.h"

struct channel;

struct client {
    struct list node; /* In its channel's, until it has left. */
    unsigned references;
    struct channel *channel; /* A reference. */
    char *name;              /* Its `session_id`, or NULL. */
    struct outbox outbox;

    struct websocket *socket; /* NULL while it is away. */
    char *key;
    char key_id[KEY_ID_DIGITS + 1];
    struct permit permit;
    struct timer absence;

    /* What it is to be told once its outbox is empty. Until then, nothing more is taken from it. */
    char *farewell;
    enum close_code farewell_code;
};

/* Replies to the request, which was admitted with `key`. */
void client_connect(struct request *request, struct channel *channel, const char *key);

/* See outbox.h for `paced`. The client may leave as a result. */
void client_post(struct client *client, struct message *message, bool paced);

/* Whether the answers to its requests should wait. If so, its channel is woken when they may go. */
bool client_is_behind(const struct client *client);

/* Closes its connection, after what has been posted. */
void client_dismiss(struct client *client, enum close_code code, const char *reason);

static inline bool client_has_left(const struct client *client)
{
    return list_empty(&client->node);
}

struct client *client_ref(struct client *client);
void client_unref(struct client *client);
