/*
 * What the server says to the helpers that make namespace sandboxes. These are trusted: no user
 * code runs in a process that still holds one of these sockets.
 *
 *     server --+-- janitor          removes the cgroups when the server has gone
 *              +-- anchor           PID 1 around one template's sandboxes; restarts the next two
 *                    +-- launcher   clones an init for each sandbox
 *                    +-- template   forks kernels into them
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * The user and group in every namespace but runsc's. Outside, they are the server's. Never 0: Linux
 * gives a namespace's root rights over it that no capability check guards.
 */
enum { SANDBOX_ID = 1000 };

/*
 * The anchor's arguments are the template's name, the modules to preload, ANCHOR_FOR_GVISOR or
 * nothing, and for each source the place where it goes in the root. Sources are the host's folders
 * and files, as detached mounts.
 */
enum { ARGUMENT_NAME = 1, ARGUMENT_PRELOAD, ARGUMENT_ISOLATION, ARGUMENT_FIRST_SOURCE };
#define ANCHOR_FOR_GVISOR "gvisor"

/* As its only argument, this makes the anchor's program an init. */
#define GVISOR_INIT_FLAG "--gvisor-init"

/* The anchor's descriptors when it starts. The template keeps only the first. */
enum { FD_REPORTS = 3, FD_LAUNCH_REQUESTS, FD_FIRST_SOURCE };

/* Both kinds of request end in descriptors of the files that join the sandbox's cgroups. */
enum { REQUEST_FIRST_CGROUP_FD = 2, CGROUP_MAX_FDS = 4 };

/* To the launcher. */
struct launch_request {
    enum { LAUNCH_CREATE, LAUNCH_RESIZE } action;
    char folder[64];
    int64_t shared_memory_bytes;
};
enum { CREATE_FD_LINK, CREATE_FD_DOOR };
enum { RESIZE_FD_INIT };

/*
 * A new init says two things on its door. The first, with its pidfd, is that it exists, so that a
 * kernel can be forked while it confines itself. The second is that it has. The server then shuts
 * the door for reading, which tells that kernel to come in.
 */
struct launch_reply {
    bool ok;
    struct error error;
};

/* To the template. */
struct spawn_request {
    uint64_t ticket;
    uint32_t stream;
};
enum { SPAWN_FD_INIT, SPAWN_FD_DOOR };

/* From the anchor and the template, on FD_REPORTS. Process ids are the outer namespace's. */
struct report {
    enum {
        REPORT_TEMPLATE_READY, /* With the socket for its requests. */
        REPORT_SPAWNED,        /* `ticket`, and `pid`; or -1 and an errno in `status`. */
        REPORT_REAPED,         /* `pid`, and its wait status in `status`. */
    } kind;
    int32_t pid, status;
    uint64_t ticket;
};
