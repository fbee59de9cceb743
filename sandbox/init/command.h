/* Commands: init's own children, each leading a process group, beside the kernels. */
#pragma once

#include <sys/types.h>

#include "sandbox/link.h"

/* `fields` are a COMMAND's. False if they are malformed. One that cannot start ends with 126. */
bool command_start(struct link *link, uint32_t stream, struct wire *fields);

/* NULL if no command has that stream. */
struct command *command_find(uint32_t stream);

/* A STOP, FLOW, SIGNAL, RESIZE, or an INPUT after its first field. False for any other. */
bool command_obey(struct command *command, unsigned type, struct wire *fields);

/* For every child that init reaps. */
void command_reaped(pid_t pid, int wait_status);
