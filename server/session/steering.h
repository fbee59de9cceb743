/* What a client can do to an execution while it runs, short of stopping it. */
#pragma once

#include "server/session/execution.h"

/*
 * For a cell, the answer to its EVENT_PROMPT. For a command that has MANNER_LISTENS or a terminal,
 * more of its stdin: while too much of that is unread, it is refused with ERROR_QUEUE_FULL.
 */
bool steering_input(struct execution *execution, struct slice bytes, struct error *err);

/* End-of-file, which for a cell is an EOFError. */
bool steering_end_input(struct execution *execution, struct error *err);

/* These two are for a command. The signal goes to its process group. */
bool steering_signal(struct execution *execution, int signal_number, struct error *err);
bool steering_resize(struct execution *execution, struct terminal_size size, struct error *err);
