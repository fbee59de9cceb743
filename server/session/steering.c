#include "server/session/steering.h"

#include "server/session/session.h"

/* More is accepted while less than this is unread, so one piece may be of any size. */
#define MOST_UNREAD_BYTES (4 * MIB)

/* Room for a burst of resizes, and for those that wait their turn behind input. */
#define MOST_ORDER_BYTES (4 * KIB)

static struct link *link_of(const struct execution *execution)
{
    return &execution->session->guest->link;
}

static bool check_running(const struct execution *execution, struct error *err)
{
    bool spawned = execution->request.kind == EXECUTION_CELL || execution->pid > 0;
    return (execution_is_live(execution) && spawned) ||
           fail(err, ERROR_CONFLICT, "the execution %s",
                execution->ended || execution_finished(execution) ? "has ended"
                                                                  : "has not started yet");
}

static bool check_listening(const struct execution *execution, struct error *err)
{
    const struct execution_request *request = &execution->request;
    if (request->kind == EXECUTION_CELL)
        return execution->prompt != PROMPT_NONE ||
               fail(err, ERROR_CONFLICT, "the cell is not waiting for input");
    return (((request->manner & MANNER_LISTENS) || request->terminal.columns > 0) &&
            !execution->input_ended) ||
           fail(err, ERROR_CONFLICT, "the command's stdin is closed, or was never left open");
}

static bool send_input(struct execution *execution, struct slice bytes, bool ends,
                       struct error *err)
{
    if (!check_running(execution, err) || !check_listening(execution, err))
        return false;
    if (!ends && (execution->unread_input_bytes > MOST_UNREAD_BYTES ||
                  link_backlog(link_of(execution), STREAM_SANDBOX) > MOST_UNREAD_BYTES))
        return fail(err, ERROR_QUEUE_FULL,
                    "earlier input has not been read yet; try again shortly");

    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, execution->stream);
    wire_put_number(&fields, ends);
    wire_put_bytes(&fields, bytes);
    link_send(link_of(execution), STREAM_SANDBOX, MESSAGE_INPUT, buffer_slice(&fields));
    execution->prompt = PROMPT_NONE;
    if (execution->request.kind == EXECUTION_COMMAND) {
        execution->unread_input_bytes += bytes.length;
        execution->input_ended = ends && execution->request.terminal.columns == 0;
    }
    return true;
}

bool steering_input(struct execution *execution, struct slice bytes, struct error *err)
{
    return send_input(execution, bytes, false, err);
}

bool steering_end_input(struct execution *execution, struct error *err)
{
    return send_input(execution, slice_of(""), true, err);
}

/* An init that is kept from running must not have these pile up. */
static bool send_order(struct execution *command, enum message_type type,
                       const struct buffer *fields, struct error *err)
{
    if (!check_running(command, err))
        return false;
    if (link_backlog(link_of(command), command->stream) > MOST_ORDER_BYTES)
        return fail(err, ERROR_QUEUE_FULL, "the sandbox is not keeping up; try again shortly");
    link_send(link_of(command), command->stream, type, buffer_slice(fields));
    return true;
}

bool steering_signal(struct execution *execution, int signal_number, struct error *err)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, (uint64_t)signal_number);
    return send_order(execution, MESSAGE_SIGNAL, &fields, err);
}

bool steering_resize(struct execution *execution, struct terminal_size size, struct error *err)
{
    if (execution->request.terminal.columns == 0)
        return fail(err, ERROR_CONFLICT, "the command has no terminal");
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, size.columns);
    wire_put_number(&fields, size.rows);
    return send_order(execution, MESSAGE_RESIZE, &fields, err);
}
