/* The methods of E2B's process service. */
#pragma once

#include "server/routing/router.h"

extern const struct door e2b_process_door;

route_handler process_start;
route_handler process_send_input, process_stream_input;

/* Of a message's `pty`. Leaves *size alone if it has none. */
bool process_read_terminal(json_t *message, struct terminal_size *size, struct error *err);
