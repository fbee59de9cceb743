/* PID 1 of the namespaces around one runsc: starts it, and lives as long as it does. */
#pragma once

#include "sandbox/control.h"

/* Makes those namespaces. `cgroup_fds` ends at the first -1. */
bool keeper_confine(const struct launch_request *request, const int *cgroup_fds, struct error *err);

/* `session` is for the log, which the keeper has as its stderr. */
_Noreturn void keeper_main(int link_fd, const char *session);
