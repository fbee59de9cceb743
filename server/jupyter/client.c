#include "server/jupyter/client.h"

#include "server/http/handshake.h"
#include "server/http/reply.h"
#include "server/jupyter/channel.h"
#include "server/limits/limits.h"
#include "server/store/keys.h"

#define BEHIND_BYTES (256 * KIB)
#define SPARING_BYTES (64 * KIB)

enum { MOST_CLIENTS = 32, MOST_NAME_BYTES = 256, RETURN_WINDOW_MS = 300000 };

struct client *client_ref(struct client *client)
{
    client->references++;
    return client;
}

void client_unref(struct client *client)
{
    if (--client->references > 0)
        return;
    channel_unref(client->channel);
    free(client->name);
    free(client->key);
    free(client->farewell);
    free(client);
}

/* Leaving */

/* For good. The client may be freed. */
static void expel(struct client *client, enum close_code code, const char *reason)
{
    if (client->socket != NULL)
        websocket_close(client->socket, code, reason);
    client->socket = NULL;
    timer_stop(&client->absence);
    outbox_drop(&client->outbox);
    list_remove(&client->node);
    channel_wake(client->channel);
    client_unref(client);
}

static void forget(struct client *client)
{
    expel(client, CLOSE_NORMAL, "");
}

static void on_absence_over(struct timer *timer)
{
    forget(CONTAINER_OF(timer, struct client, absence));
}

void client_dismiss(struct client *client, enum close_code code, const char *reason)
{
    if (client_has_left(client) || client->farewell != NULL)
        return;
    if (client->socket == NULL) {
        forget(client);
        return;
    }
    client->farewell = xstrdup(reason);
    client->farewell_code = code;
    websocket_wake(client->socket);
}

/* Sending */

/* A client that is reading must have room for the largest display. */
static size_t allowance_bytes(const struct client *client)
{
    struct error unused;
    if (!budget_check(client->outbox.charge.account, &unused))
        return SPARING_BYTES;
    return SPARING_BYTES + (size_t)limits.max_event_bytes +
           (client->socket != NULL ? 2 * (size_t)limits.max_display_bytes : 0);
}

static void trim(struct client *client)
{
    if (!outbox_trim(&client->outbox, allowance_bytes(client)))
        expel(client, CLOSE_POLICY, "this client is too far behind in reading (max_event_bytes)");
}

void client_post(struct client *client, struct message *message, bool paced)
{
    if (client_has_left(client) || client->farewell != NULL)
        return;
    outbox_add(&client->outbox, message, paced && client->socket != NULL);
    if (client->socket != NULL)
        websocket_wake(client->socket);
    trim(client);
}

bool client_is_behind(const struct client *client)
{
    return client->socket != NULL && client->outbox.charge.bytes > BEHIND_BYTES;
}

/* The connection */

/* If the key no longer works, the client may be freed. */
static bool check_key(struct client *client)
{
    struct key key;
    struct error err;
    if (keys_authenticate(client->key, &key, &err))
        return true;
    if (err.kind == ERROR_UNAUTHORIZED)
        expel(client, CLOSE_POLICY, err.message);
    else
        expel(client, CLOSE_TRY_LATER, "the key could not be checked");
    return false;
}

static void on_received(void *owner, struct buffer *message, bool binary)
{
    struct client *client = owner;
    if (client->farewell == NULL && check_key(client))
        call_receive(client, message, binary);
}

static struct slice on_next(void *owner)
{
    struct client *client = owner;
    struct slice text = outbox_start_sending(&client->outbox);
    if (text.length == 0 && client->farewell != NULL)
        expel(client, client->farewell_code, client->farewell);
    return text;
}

static void on_sent(void *owner)
{
    struct client *client = owner;
    if (client_is_behind(client))
        channel_wake(client->channel);
    outbox_finish_sending(&client->outbox);
}

static void on_heartbeat(void *owner)
{
    check_key(owner);
}

static void on_closed(void *owner)
{
    struct client *client = owner;
    client->socket = NULL;
    if (client->name == NULL || client->farewell != NULL) {
        forget(client);
        return;
    }
    timer_start(&client->absence, RETURN_WINDOW_MS, on_absence_over);
    channel_wake(client->channel);
    outbox_loosen(&client->outbox);
    trim(client);
}

/* Arriving */

static struct client *find_named(const struct channel *channel, const char *name)
{
    list_for_each (client, &channel->clients, struct client, node)
        if (client->name != NULL && client->farewell == NULL && strcmp(client->name, name) == 0)
            return client;
    return NULL;
}

/* Each reload of a page leaves a client behind, so the oldest of those who are away gives way. */
static bool make_room(struct channel *channel, struct error *err)
{
    size_t count = 0;
    struct client *absent = NULL;
    list_for_each (client, &channel->clients, struct client, node) {
        count++;
        if (absent == NULL && client->socket == NULL)
            absent = client;
    }
    if (count >= MOST_CLIENTS && absent != NULL)
        forget(absent);
    return count < MOST_CLIENTS || absent != NULL ||
           fail(err, ERROR_QUOTA, "the kernel has its limit of %d connections; close one",
                MOST_CLIENTS);
}

static struct client *admit(struct channel *channel, const char *name, struct error *err)
{
    if (name != NULL && strlen(name) > MOST_NAME_BYTES) {
        error_set(err, ERROR_INVALID_REQUEST, "`session_id` is over %d bytes", MOST_NAME_BYTES);
        return NULL;
    }
    struct client *client = name != NULL ? find_named(channel, name) : NULL;
    if (client != NULL || !make_room(channel, err))
        return client;

    client = xcalloc(1, sizeof *client);
    client->references = 1;
    client->channel = channel_ref(channel);
    client->name = name != NULL && name[0] != '\0' ? xstrdup(name) : NULL;
    outbox_init(&client->outbox, channel->session->account);
    list_append(&channel->clients, &client->node);
    return client;
}

void client_connect(struct request *request, struct channel *channel, const char *key)
{
    static const struct websocket_handlers handlers = {
        .received = on_received,
        .next = on_next,
        .sent = on_sent,
        .heartbeat = on_heartbeat,
        .closed = on_closed,
    };
    struct error err;
    struct client *client = NULL;
    if (!handshake_check(request, &err) ||
        (client = admit(channel, query_get(&request->query, "session_id"), &err)) == NULL) {
        reply_error(request, &err);
        return;
    }
    if (client->socket != NULL)
        websocket_close(client->socket, CLOSE_NORMAL, "a newer connection has this session_id");
    timer_stop(&client->absence);
    free(client->key);
    client->key = xstrdup(key);
    memcpy(client->key_id, request->key_id, sizeof client->key_id);
    client->permit = request->permit;
    client->socket = websocket_accept(request, &handlers, client);
}
