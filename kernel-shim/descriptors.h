/*
 * The descriptors that cells have opened, as a twin has them.
 *
 * If a twin held a pipe, its reader would never see the end; a port, it could not be bound again;
 * a lock, it could not be released; a script open for writing, it could not be run. And it would
 * share each file's offset with the kernel. So it holds only the identity of files, and a dead
 * socket for all the rest: closing those would let their numbers be used again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* In a process with its own copy of `kernel`'s table. Safe where a signal handler would be. */
bool descriptors_detach(pid_t kernel);

/* In a twin that is woken: opens the files again, as they were. */
void descriptors_reattach(void);

/* Afterwards, the lowest one from `first` on that did not come back, or -1. */
int descriptors_next_dead(int first);
