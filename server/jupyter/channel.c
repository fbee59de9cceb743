#include "server/jupyter/channel.h"

#include "base/clock.h"
#include "base/table.h"

enum { MOST_CALLS = 1000, STEPS_PER_TURN = 16 };

static struct table channels; /* By the session's id. */

size_t channel_count_connections(struct session *session)
{
    const struct channel *channel = table_find(&channels, session->id);
    size_t count = 0;
    if (channel != NULL)
        list_for_each (client, &channel->clients, struct client, node)
            count += client->socket != NULL;
    return count;
}

/* Telling every client */

void channel_broadcast(struct channel *channel, struct message *message, struct client *asker)
{
    list_for_each (client, &channel->clients, struct client, node)
        client_post(client, message, client == asker);
    message_unref(message);
}

void channel_announce(struct channel *channel, const char *parent, const char *state)
{
    struct message *message = message_begin(channel->session->id, parent, "iopub", "status");
    buffer_printf(&message->text, "{\"execution_state\":\"%s\"}", state);
    message_seal(message);
    channel_broadcast(channel, message, NULL);
}

/* To JupyterLab, "restarting" would mean that the kernel has died. */
static void announce_restart(struct channel *channel)
{
    channel->restarted = false;
    channel_announce(channel, "{}", "starting");
    channel_announce(channel, "{}", "idle");
}

/* A session outlives a stop of the server, so its clients should then come back. */
static void dismiss_all(struct channel *channel)
{
    struct error why;
    session_check_open(channel->session, &why);
    bool ended = channel->session->phase == SESSION_ENDED;
    if (ended)
        channel_announce(channel, "{}", "dead");
    list_for_each (client, &channel->clients, struct client, node)
        client_dismiss(client, ended ? CLOSE_NORMAL : CLOSE_GOING_AWAY, why.message);
}

/* The calls */

bool channel_enqueue(struct channel *channel, struct call *call, struct error *err)
{
    if (channel->call_count == MOST_CALLS)
        return fail(err, ERROR_QUEUE_FULL,
                    "the kernel has its limit of %d requests waiting; wait for some to end",
                    MOST_CALLS);
    if (!budget_hold(&channel->charge, channel->charge.bytes + call->request.bytes, err))
        return false;
    list_append(&channel->calls, &call->node);
    channel->call_count++;
    channel->last_arrival_us = clock_now_us();
    channel_wake(channel);
    return true;
}

static void dequeue(struct channel *channel, struct call *call)
{
    list_remove(&call->node);
    channel->call_count--;
    budget_set(&channel->charge, channel->charge.bytes - call->request.bytes);
    call_free(call);
}

struct execution *channel_cell(const struct channel *channel)
{
    const struct call *first = list_first(&channel->calls, struct call, node);
    return first != NULL ? first->follower.execution : NULL;
}

void channel_abort_waiting(struct channel *channel)
{
    list_for_each (call, &channel->calls, struct call, node)
        call->aborted = true;
}

void channel_interrupt(struct session *session)
{
    struct channel *channel = table_find(&channels, session->id);
    const struct execution *cell = channel != NULL ? channel_cell(channel) : NULL;
    if (channel != NULL && (cell == NULL || execution_finished(cell)))
        channel_abort_waiting(channel);
    kernel_interrupt(&session->kernel);
}

static void advance(struct channel *channel)
{
    for (int steps = 0; steps < STEPS_PER_TURN; steps++) {
        struct call *call = list_first(&channel->calls, struct call, node);
        if (channel->restarted && (call == NULL || !call->begun))
            announce_restart(channel);
        if (call == NULL && channel->session->events.closed)
            dismiss_all(channel);
        if (call == NULL || !call_advance(call))
            return;
        if (call->over)
            dequeue(channel, call);
    }
    channel_wake(channel);
}

static void on_step(struct timer *timer)
{
    struct channel *channel = channel_ref(CONTAINER_OF(timer, struct channel, step));
    advance(channel);
    channel_unref(channel);
}

void channel_wake_in(struct channel *channel, int64_t delay_ms)
{
    timer_start(&channel->step, delay_ms, on_step);
}

void channel_wake(struct channel *channel)
{
    channel_wake_in(channel, 0);
}

/* The session */

static void on_news(struct event_reader *reader)
{
    struct channel *channel = CONTAINER_OF(reader, struct channel, reader);
    struct events *events = &channel->session->events;
    for (struct event *event; (event = events_read(events, reader)) != NULL; event_unref(event)) {
        if (event->type == EVENT_SESSION && slice_is(buffer_slice(&event->text), "restarted")) {
            channel->restarted = true;
            channel_abort_waiting(channel);
        }
    }
    if (channel->restarted || events->closed)
        channel_wake(channel);
}

struct channel *channel_open(struct session *session)
{
    struct channel *channel = table_find(&channels, session->id);
    if (channel != NULL)
        return channel_ref(channel);
    channel = table_get(&channels, session->id, sizeof *channel);
    channel->session = session_ref(session);
    channel->references = 1;
    channel->charge.account = session->account;
    channel->reader.wake = on_news;
    list_init(&channel->clients);
    list_init(&channel->calls);
    events_subscribe(&session->events, &channel->reader, session->events.last_id);
    return channel;
}

struct channel *channel_ref(struct channel *channel)
{
    channel->references++;
    return channel;
}

void channel_unref(struct channel *channel)
{
    if (--channel->references > 0)
        return;
    timer_stop(&channel->step);
    events_unsubscribe(&channel->session->events, &channel->reader);
    session_unref(channel->session);
    table_remove(&channels, channel);
}
