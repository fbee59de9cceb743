/* The back end that isolates with Linux namespaces, and forks kernels from a warm template. */
#pragma once

#include <sys/types.h>

#include "sandbox/backend.h"
#include "sandbox/template.h"

struct namespaces_config {
    const char *instance; /* Unique among running servers, and the same after a restart. */
    int lock_fd;          /* What makes it unique. */
    uid_t uid;            /* Who runs everything: the caller, unless that is root. */
    gid_t gid;
    const char *authorities; /* A file of certificates in place of the host's, or NULL. */
    const char *runsc;       /* For templates with ISOLATION_GVISOR, or NULL. */
    const char *program_folder, *sessions_folder;
    const struct template *templates;
    size_t template_count;
    int64_t memory_reserve_bytes;
    int64_t shared_memory_bytes; /* The most for one sandbox's /dev/shm. */

    /* No sandbox can be made any more, or ever could. The cause has been logged. */
    void (*lost)(void);
};

/*
 * Gives up root, if the caller had it. Call before any thread exists, with the loop ready. Whether
 * or not it succeeds, call namespaces_stop before exiting.
 */
const struct backend *namespaces_start(const struct namespaces_config *config, struct error *err);

/* Returns when no sandbox process and no cgroup is left. */
void namespaces_stop(void);
