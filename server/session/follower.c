#include "server/session/follower.h"

#include "server/session/session.h"

#define HOLD_BYTES (1 * MIB)
#define RELEASE_BYTES (256 * KIB)

/* An honest sandbox has at most a display and a backlog on the way when it is told to wait. */
#define OVERRUN_BYTES (3 * DISPLAY_MAX_BYTES)

static enum flow flow_wanted(const struct execution *execution)
{
    size_t most_bytes = execution->flow == FLOW_HELD ? RELEASE_BYTES : HOLD_BYTES;
    list_for_each (follower, &execution->followers, struct follower, node)
        if (follower->charge.bytes > most_bytes)
            return FLOW_HELD;
    return list_empty(&execution->followers) ? FLOW_CLIPPED : FLOW_WHOLE;
}

static void regulate(struct execution *execution)
{
    enum flow flow = flow_wanted(execution);
    if (!(execution->request.manner & MANNER_WHOLE) || !execution_is_live(execution) ||
        flow == execution->flow)
        return;
    execution->flow = flow;
    link_send_number(&execution->session->guest->link, execution->stream, MESSAGE_FLOW, flow);
}

static void add(struct follower *follower, const struct event *content)
{
    if (content->type != EVENT_DONE && follower->charge.bytes > OVERRUN_BYTES) {
        follower->overrun = true;
        return;
    }
    struct event *event = event_new(content->type, follower->execution);
    event_copy_content(event, content);
    event_measure(event);
    if (event->type == EVENT_DONE)
        event->execution = execution_ref(follower->execution);
    list_append(&follower->events, &event->node);
    budget_set(&follower->charge, follower->charge.bytes + event->bytes);
}

void followers_tell(struct execution *execution, const struct event *event)
{
    list_for_each (follower, &execution->followers, struct follower, node) {
        add(follower, event);
        follower->wake(follower);
    }

    /* Not as it starts, when the sandbox has yet to hear of it, and a follower may be about to. */
    if (event->type != EVENT_STARTED)
        regulate(execution);
}

void follower_start(struct follower *follower, struct execution *execution)
{
    follower->execution = execution_ref(execution);
    follower->overrun = false;
    follower->charge = (struct charge){ .account = execution->request.account };
    list_init(&follower->events);
    list_append(&execution->followers, &follower->node);
    if (execution->count > 0 || execution->pid > 0)
        add(follower, &(struct event){ .type = EVENT_STARTED });
    if (execution->prompt != PROMPT_NONE)
        add(follower, &(struct event){ .type = EVENT_PROMPT,
                                       .text = execution->prompt_text,
                                       .number = execution->prompt == PROMPT_HIDDEN });
    if (execution_finished(execution))
        add(follower, &(struct event){ .type = EVENT_DONE });
    regulate(execution);
}

struct event *follower_read(struct follower *follower)
{
    struct event *event = list_first(&follower->events, struct event, node);
    if (event != NULL) {
        list_remove(&event->node);
        budget_set(&follower->charge, follower->charge.bytes - event->bytes);
        regulate(follower->execution);
    }
    return event;
}

void follower_stop(struct follower *follower)
{
    list_remove(&follower->node);
    list_for_each (event, &follower->events, struct event, node)
        event_unref(event);
    budget_set(&follower->charge, 0);
    regulate(follower->execution);
    execution_unref(follower->execution);
    follower->execution = NULL;
}
