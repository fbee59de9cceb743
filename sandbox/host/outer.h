/* The server's start: from whoever ran it, to an unprivileged process with its helpers. */
#pragma once

#include "sandbox/host/cgroup.h"
#include "sandbox/host/namespaces.h"

struct outer {
    struct cgroup_tree cgroups;
    int reports_fd; /* Closing it ends the anchor, and so every sandbox. */
    int launch_fd;
    int janitor_fd; /* Closing it sets the janitor to work. */
    pid_t anchor, janitor;
};

/* Whether or not it succeeds, call outer_stop before exiting. */
bool outer_start(struct outer *outer, const struct namespaces_config *config, struct error *err);

/* Returns when no sandbox process and no cgroup is left. */
void outer_stop(struct outer *outer);
