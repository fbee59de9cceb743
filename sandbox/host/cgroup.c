#include "sandbox/host/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"

enum { CPU_PERIOD_US = 100000, REMOVE_PATIENCE_MS = 10000 };

int64_t cgroup_find_number(const char *text, const char *key)
{
    for (struct slice rest = slice_of(text); rest.length > 0;) {
        struct slice line = slice_split(&rest, '\n');
        if (key != NULL && !slice_is(slice_split(&line, ' '), key))
            continue;
        char *end;
        int64_t number = strtoll(line.data, &end, 10);
        return end == line.data ? -1 : number;
    }
    return -1;
}

int64_t cgroup_read_number(int dir_fd, const char *path, const char *key)
{
    char text[8192];
    return file_read(dir_fd, path, text, sizeof text) ? cgroup_find_number(text, key) : -1;
}

static int64_t get(const struct cgroup_tree *tree, enum controller controller, const char *name,
                   const char *file, const char *key)
{
    OWNED_STRING path = xasprintf("%s/%s", name, file);
    int64_t number = cgroup_read_number(tree->of[controller].sandboxes_fd, path, key);
    return MAX(number, 0);
}

static bool set(const struct cgroup_tree *tree, enum controller controller, const char *name,
                const char *file, int64_t value)
{
    OWNED_STRING path = xasprintf("%s/%s", name, file);
    return file_write(tree->of[controller].sandboxes_fd, path, "%" PRId64, value);
}

/* What cannot be reclaimed, so not the page cache. */
static int64_t memory_held(const struct cgroup_tree *tree, const char *name)
{
    const enum controller memory = CONTROLLER_MEMORY;
    if (tree->v2)
        return get(tree, memory, name, "memory.stat", "anon") +
               get(tree, memory, name, "memory.stat", "shmem");
    return get(tree, memory, name, "memory.stat", "total_rss") +
           get(tree, memory, name, "memory.stat", "total_shmem");
}

static int64_t memory_with_cache(const struct cgroup_tree *tree, const char *name)
{
    return get(tree, CONTROLLER_MEMORY, name, tree->v2 ? "memory.current" : "memory.usage_in_bytes",
               NULL);
}

bool cgroup_set_memory(const struct cgroup_tree *tree, const char *name, int64_t memory_mb,
                       struct error *err)
{
    /* v1 counts TCP buffers apart, and only if it was built to. */
    int64_t bytes = memory_mb * (int64_t)MIB;
    if (!tree->v2)
        (void)set(tree, CONTROLLER_MEMORY, name, "memory.kmem.tcp.limit_in_bytes", bytes / 4);
    return set(tree, CONTROLLER_MEMORY, name, tree->v2 ? "memory.max" : "memory.limit_in_bytes",
               bytes) ||
           fail_errno(err, "cannot set the memory limit");
}

bool cgroup_fits(const struct cgroup_tree *tree, const char *name, int64_t memory_mb)
{
    return memory_with_cache(tree, name) <= memory_mb * (int64_t)MIB;
}

bool cgroup_try_memory(const struct cgroup_tree *tree, const char *name, int64_t memory_mb,
                       struct error *err)
{
    if (cgroup_fits(tree, name, memory_mb))
        return cgroup_set_memory(tree, name, memory_mb, err);

    /* v2 would kill to make it fit. */
    int64_t held_mb = memory_held(tree, name) / (int64_t)MIB;
    return held_mb < memory_mb || sandbox_fail_to_shrink(held_mb, err);
}

static bool set_cpus(const struct cgroup_tree *tree, const char *name, double cpus)
{
    int64_t quota_us = (int64_t)(cpus * CPU_PERIOD_US);
    if (tree->v2)
        return set(tree, CONTROLLER_CPU, name, "cpu.max", quota_us);

    /* v1 refuses a quota above an ancestor's, which is then the tighter limit anyway. */
    return set(tree, CONTROLLER_CPU, name, "cpu.cfs_quota_us", quota_us) ||
           (errno == EINVAL && set(tree, CONTROLLER_CPU, name, "cpu.cfs_quota_us", -1));
}

bool cgroup_set_shares(const struct cgroup_tree *tree, const char *name,
                       const struct sandbox_limits *old, const struct sandbox_limits *limits,
                       struct error *err)
{
    if ((old == NULL || old->cpus != limits->cpus) && !set_cpus(tree, name, limits->cpus))
        return fail_errno(err, "cannot set the CPU limit");
    if ((old == NULL || old->processes != limits->processes) &&
        !set(tree, CONTROLLER_PIDS, name, "pids.max", limits->processes))
        return fail_errno(err, "cannot set the process limit");
    return true;
}

bool cgroup_create(const struct cgroup_tree *tree, const char *name, struct error *err)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (!tree->of[i].repeat && mkdirat(tree->of[i].sandboxes_fd, name, 0755) < 0)
            return fail_errno(err, "cannot create a cgroup");
    return true;
}

bool cgroup_set_limits(const struct cgroup_tree *tree, const char *name,
                       const struct sandbox_limits *limits, struct error *err)
{
    return cgroup_set_memory(tree, name, limits->memory_mb, err) &&
           cgroup_set_shares(tree, name, NULL, limits, err);
}

bool cgroup_open_joins(const struct cgroup_tree *tree, const char *name,
                       int join_fds[CGROUP_MAX_FDS], struct error *err)
{
    /* Joiners have one thread, and moving only that avoids a lock that can take 20 ms. */
    OWNED_STRING path = xasprintf("%s/%s", name, tree->v2 ? "cgroup.procs" : "tasks");
    size_t count = 0;
    for (size_t i = 0; i < CGROUP_MAX_FDS; i++)
        join_fds[i] = -1;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (tree->of[i].repeat)
            continue;
        join_fds[count] = openat(tree->of[i].sandboxes_fd, path, O_WRONLY | O_CLOEXEC);
        if (join_fds[count++] < 0) {
            fd_drop_all(join_fds, count);
            return fail_errno(err, "cannot open a cgroup");
        }
    }
    return true;
}

bool cgroup_remove_folder(int dir_fd, const char *path)
{
    for (int waited_ms = 0; unlinkat(dir_fd, path, AT_REMOVEDIR) < 0; waited_ms += 5) {
        if (errno != EBUSY || waited_ms > REMOVE_PATIENCE_MS)
            return errno == ENOENT;
        clock_sleep_ms(5);
    }
    return true;
}

void cgroup_remove(const struct cgroup_tree *tree, const char *name)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (!tree->of[i].repeat && !cgroup_remove_folder(tree->of[i].sandboxes_fd, name))
            log_line("cannot remove the cgroup %s: %m", name);
}

int64_t cgroup_cpu_us(const struct cgroup_tree *tree, const char *name)
{
    return tree->v2 ? get(tree, CONTROLLER_CPU_USAGE, name, "cpu.stat", "usage_usec")
                    : get(tree, CONTROLLER_CPU_USAGE, name, "cpuacct.usage", NULL) / 1000;
}

FILE *cgroup_open_threads(const struct cgroup_tree *tree, const char *name)
{
    OWNED_STRING path = xasprintf("%s/%s", name, tree->v2 ? "cgroup.threads" : "tasks");
    OWNED_FD fd = openat(tree->of[CONTROLLER_PIDS].sandboxes_fd, path, O_RDONLY | O_CLOEXEC);
    FILE *threads = fd < 0 ? NULL : fdopen(fd, "r");
    if (threads != NULL)
        fd_take(&fd);
    return threads;
}

struct sandbox_usage cgroup_usage(const struct cgroup_tree *tree, const char *name)
{
    return (struct sandbox_usage){
        .memory_bytes = memory_held(tree, name),
        .kernel_bytes =
            tree->v2 ? get(tree, CONTROLLER_MEMORY, name, "memory.stat", "slab_unreclaimable")
                     : get(tree, CONTROLLER_MEMORY, name, "memory.kmem.usage_in_bytes", NULL),
        .cpu_us = cgroup_cpu_us(tree, name),
        .processes = get(tree, CONTROLLER_PIDS, name, "pids.current", NULL),
    };
}

bool cgroup_memory_short(const struct cgroup_tree *tree, int64_t bytes)
{
    int64_t available_kib = cgroup_read_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:");
    if (available_kib >= 0 && available_kib * (int64_t)KIB < bytes)
        return true;

    /* The total includes the page cache, but is much cheaper to read, and mostly settles it. */
    int64_t most = tree->memory_budget_bytes - bytes;
    return memory_with_cache(tree, ".") > most && memory_held(tree, ".") > most;
}
