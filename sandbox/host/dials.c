#include "sandbox/host/dials.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"

enum dial { MEMORY_KILLS, MEMORY_LIMIT_HITS, REFUSED_FORKS, CPU_WEIGHT, DIAL_COUNT };

/* For cgroup v1, and for v2. */
static const struct {
    enum controller controller;
    const char *file[2], *key[2];
} dials[DIAL_COUNT] = {
    [MEMORY_KILLS] = { CONTROLLER_MEMORY,
                       { "memory.oom_control", "memory.events" },
                       { "oom_kill", "oom_kill" } },
    [MEMORY_LIMIT_HITS] = { CONTROLLER_MEMORY,
                            { "memory.failcnt", "memory.events" },
                            { NULL, "max" } },
    [REFUSED_FORKS] = { CONTROLLER_PIDS, { "pids.events", "pids.events" }, { "max", "max" } },
    [CPU_WEIGHT] = { CONTROLLER_CPU, { "cpu.shares", "cpu.weight" } },
};

static struct panel {
    const char *name; /* NULL while it is free. */
    int fds[DIAL_COUNT];
} panels[16];

static void clear(struct panel *panel)
{
    for (size_t i = 0; i < DIAL_COUNT; i++) {
        if (panel->name != NULL)
            fd_drop(&panel->fds[i]);
        panel->fds[i] = -1;
    }
    panel->name = NULL;
}

static struct panel *find(const char *name)
{
    for (size_t i = 0; i < LENGTH(panels); i++)
        if (panels[i].name == name)
            return &panels[i];
    return NULL;
}

/* Borrowed, or -1. */
static int open_dial(const struct cgroup_tree *tree, const char *name, enum dial dial)
{
    static size_t taken;
    struct panel *panel = find(name);
    if (panel == NULL) {
        panel = &panels[taken++ % LENGTH(panels)];
        clear(panel);
        panel->name = name;
    }
    if (panel->fds[dial] < 0) {
        OWNED_STRING path = xasprintf("%s/%s", name, dials[dial].file[tree->v2]);
        panel->fds[dial] = openat(tree->of[dials[dial].controller].sandboxes_fd, path,
                                  (dial == CPU_WEIGHT ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    }
    return panel->fds[dial];
}

static int64_t read_dial(const struct cgroup_tree *tree, const char *name, enum dial dial)
{
    char text[512] = "";
    bool is_read = pread(open_dial(tree, name, dial), text, sizeof text - 1, 0) > 0;
    int64_t number = is_read ? cgroup_find_number(text, dials[dial].key[tree->v2]) : 0;
    return MAX(number, 0);
}

struct sandbox_refusals dials_refusals(const struct cgroup_tree *tree, const char *name)
{
    return (struct sandbox_refusals){
        .memory_kills = read_dial(tree, name, MEMORY_KILLS),
        .forks = read_dial(tree, name, REFUSED_FORKS),
        .memory_limit_hits = read_dial(tree, name, MEMORY_LIMIT_HITS),
    };
}

void dials_give_way(const struct cgroup_tree *tree, const char *name, bool gives_way)
{
    int usual = tree->v2 ? 100 : 1024;
    OWNED_STRING weight = xasprintf("%d", gives_way ? usual / 16 : usual);
    (void)fd_write_all(open_dial(tree, name, CPU_WEIGHT), weight, strlen(weight));
}

void dials_forget(const char *name)
{
    struct panel *panel = find(name);
    if (panel != NULL)
        clear(panel);
}
