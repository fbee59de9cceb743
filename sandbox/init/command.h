/* Commands: init's own children, each leading a process group, beside the kernels. */
#pragma once

#include <sys/types.h>

#include "sandbox/link.h"

/* `fields` are a COMMAND's. False if they are malformed. One that cannot start ends with 126. */
bool command_start(struct link *link, uint32_t stream, struct wire *fields);

/* False if no command has that stream. */
bool command_stop(uint32_t stream);

/* For every child that init reaps. */
void command_reaped(pid_t pid, int wait_status);
