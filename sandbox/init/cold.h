/* Kernels that init starts from their program, until they are ready and init/kernel.c has them. */
#pragma once

#include <sys/types.h>

#include "sandbox/link.h"

/* `fields` are those of a START_KERNEL. False if they are malformed. */
bool cold_start(struct link *link, uint32_t stream, struct wire *fields);

/* For any child of init's. */
void cold_reaped(pid_t pid, int wait_status);
