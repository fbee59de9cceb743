/* Drafts the messages for what happens in a call's cell. These may run on a worker. */
#pragma once

#include "server/jupyter/call.h"

/* For `call->event`, unless that is the cell's end. */
void outputs_event(struct call *call);

/* At its end: whatever output or variables were lost, unless that is no news. */
void outputs_losses(struct call *call);

/* An error output and the reply: for a cell that failed, and for `call->error`. */
void outputs_failure(struct call *call);
void outputs_refusal(struct call *call);

/* The fields of an error, for `call->error`. */
void outputs_put_refusal(const struct call *call, struct buffer *out);
