/* The server's start: from whoever ran it, to an unprivileged process with its helpers. */
#pragma once

#include "sandbox/host/cgroup.h"
#include "sandbox/host/namespaces.h"

struct outer {
    struct cgroup_tree cgroups;
    int janitor_fd; /* Closing it sets the janitor to work. */
    pid_t janitor;

    /* One for each template. */
    struct anchor {
        pid_t pid;
        int reports_fd; /* Closing it ends the anchor, and so each of its sandboxes. */
        int launch_fd;
    } anchors[TEMPLATES_MAX];
    size_t anchor_count;
};

/* Whether or not it succeeds, call outer_stop before exiting. */
bool outer_start(struct outer *outer, const struct namespaces_config *config, struct error *err);

/* Returns when no sandbox process and no cgroup is left. */
void outer_stop(struct outer *outer);
