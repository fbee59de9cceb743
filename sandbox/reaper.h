/* Waiting for children from an event loop. */
#pragma once

#include <sys/types.h>

/* Blocks SIGCHLD, and returns a descriptor that is readable when a child has ended. */
int reaper_open(void);

/* Reaps one child, if any has ended. Returns its id, or 0. */
pid_t reaper_wait(int reaper_fd, int *wait_status);

/* The same for a kernel's parent, the template or else the anchor, which tells the server too. */
pid_t reaper_wait_and_report(int reaper_fd, int *wait_status);
