#include "sandbox/gvisor/backend.h"

#include <string.h>
#include <sys/param.h>

/*
 * Init holds cells to the session's limits. The cgroup's lie beyond those, because reaching one
 * ends gVisor, and the whole sandbox with it.
 */
enum {
    KERNEL_MB = 192, /* A new kernel, and what it copies from its twin. */
    GVISOR_MB = 320, /* gVisor's own, and what a cell can take before init has noticed. */
    GVISOR_THREADS = 512,
    THREADS_PER_PROCESS = 16, /* The ptrace platform needs about 8. */
    LINUX_MAX_THREADS = 1 << 22,
};

static const struct backend *around;

static struct sandbox_limits widened(const struct sandbox_limits *limits)
{
    return (struct sandbox_limits){
        .memory_mb = limits->memory_mb + KERNEL_MB + GVISOR_MB,
        .cpus = limits->cpus,
        .processes =
            MIN(GVISOR_THREADS + THREADS_PER_PROCESS * limits->processes, LINUX_MAX_THREADS / 2),
    };
}

static struct sandbox *create(const char *folder, size_t template,
                              const struct sandbox_limits *limits,
                              const struct sandbox_events *events, void *owner)
{
    const struct sandbox_limits wider = widened(limits);
    return around->create(folder, template, &wider, events, owner);
}

static bool set_limits(struct sandbox *sandbox, const struct sandbox_limits *limits,
                       struct error *err)
{
    const struct sandbox_limits wider = widened(limits);
    return around->set_limits(sandbox, &wider, err);
}

/* gVisor has no Landlock. */
static const char *const *layers(void)
{
    static const char *names[16] = { "gvisor" };
    size_t count = 1;
    for (const char *const *name = around->layers(); *name != NULL; name++)
        if (strcmp(*name, "landlock") != 0)
            names[count++] = *name;
    return names;
}

const struct backend *gvisor_backend(const struct backend *namespaces)
{
    static struct backend backend;
    around = namespaces;
    backend = *namespaces;
    backend.name = "gvisor";
    backend.needs_warden = true;
    backend.allowance_mb = KERNEL_MB;
    backend.caches_open_files = true;
    backend.create = create;
    backend.spawn_kernel = NULL;
    backend.set_limits = set_limits;
    backend.template_is_up = NULL;
    backend.layers = layers;
    return &backend;
}
