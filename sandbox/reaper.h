/* For the two processes that can be a kernel's parent: the template, and the anchor after it. */
#pragma once

#include <sys/types.h>

/* Blocks SIGCHLD, and returns a descriptor that is readable when a child has ended. */
int reaper_open(void);

/* Reaps one child, if any has ended, and reports it to the server. Returns its id, or 0. */
pid_t reaper_next(int reaper_fd, int *wait_status);
