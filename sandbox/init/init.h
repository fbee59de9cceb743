/* PID 1 of a sandbox: stands between the server and the kernels, and reaps orphans. */
#pragma once

/* Runs until the server closes the link. The caller is already confined. With a `door_fd` of
 * -1, there are only cold kernels. */
_Noreturn void init_main(int link_fd, int door_fd);
