#include "sandbox/host/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/log.h"

static const char *const v1_names[CONTROLLER_COUNT] = { "memory", "pids", "cpu", "cpuacct" };
static const char *const v2_names[] = { "memory", "pids", "cpu" };

static const char V2_REMEDY[] =
    "warmcell needs a cgroup of its own. Under systemd, start it with `systemd-run --user --scope "
    "-p Delegate=yes warmcell serve` (as root, without --user), or give its unit Delegate=yes";
static const char V1_REMEDY[] =
    "With cgroup v1, start warmcell as root (it drops to another user), or in memory, pids, cpu "
    "and cpuacct cgroups that your user owns";

static bool file_has_word(int dir_fd, const char *path, const char *word)
{
    char text[256];
    return file_read(dir_fd, path, text, sizeof text) &&
           slice_has_word((struct slice){ text, strcspn(text, "\n") }, ' ', slice_of(word));
}

/* Where this process is in the v1 hierarchy of `controller`, or in v2 if that is NULL. */
static char *find_membership(const char *controller)
{
    char text[8192];
    if (!file_read(AT_FDCWD, "/proc/self/cgroup", text, sizeof text))
        return NULL;
    for (struct slice rest = slice_of(text); rest.length > 0;) {
        struct slice line = slice_split(&rest, '\n');
        slice_split(&line, ':');
        struct slice names = slice_split(&line, ':');
        if (controller != NULL ? slice_has_word(names, ',', slice_of(controller))
                               : names.length == 0)
            return xstrndup(line.data, line.length);
    }
    return NULL;
}

/* A line of mountinfo is "id parent device root folder ... - type source options". */
static char *folder_in_mount(struct slice line, const char *controller, const char *membership)
{
    const char *dash = strstr(line.data, " - ");
    struct slice kind = slice_of(dash != NULL ? dash + 3 : "");
    struct slice type = slice_split(&kind, ' ');
    slice_split(&kind, ' ');
    if (!slice_is(type, controller != NULL ? "cgroup" : "cgroup2") ||
        (controller != NULL &&
         !slice_has_word(slice_split(&kind, '\n'), ',', slice_of(controller))))
        return NULL;

    for (int skipped = 0; skipped < 3; skipped++)
        slice_split(&line, ' ');
    struct slice root = slice_split(&line, ' '); /* A container may be shown only its own part. */
    struct slice folder = slice_split(&line, ' ');
    size_t hidden = slice_is(root, "/") ? 0 : root.length;
    if (strncmp(membership, root.data, hidden) != 0)
        return NULL;
    return xasprintf("%.*s%s", (int)folder.length, folder.data, membership + hidden);
}

static char *find_own_folder(const char *controller)
{
    OWNED_STRING membership = find_membership(controller);
    FILE *mounts = membership != NULL ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (mounts == NULL)
        return NULL;
    char *found = NULL;
    OWNED_STRING line = NULL;
    for (size_t capacity = 0; found == NULL && getline(&line, &capacity, mounts) > 0;)
        found = folder_in_mount(slice_of(line), controller, membership);
    fclose(mounts);
    return found;
}

static bool find_hierarchy(struct cgroup_tree *tree, int index, struct error *err)
{
    struct hierarchy *hierarchy = &tree->of[index];
    hierarchy->own_path = find_own_folder(tree->v2 ? NULL : v1_names[index]);
    if (hierarchy->own_path == NULL)
        return fail(err, ERROR_INTERNAL,
                    "no cgroup file system with the %s controller is mounted, so sessions cannot "
                    "be limited. Mount cgroup2 at /sys/fs/cgroup",
                    v1_names[index]);

    hierarchy->own_fd = open(hierarchy->own_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (hierarchy->own_fd < 0)
        return fail(err, ERROR_INTERNAL, "cannot open the cgroup %s: %m. %s", hierarchy->own_path,
                    tree->v2 ? V2_REMEDY : V1_REMEDY);
    for (int earlier = 0; earlier < index; earlier++)
        hierarchy->repeat |= strcmp(tree->of[earlier].own_path, hierarchy->own_path) == 0;
    return true;
}

static bool check_v2_controllers(struct cgroup_tree *tree, struct error *err)
{
    const struct hierarchy *own = &tree->of[0];
    for (size_t i = 0; i < LENGTH(v2_names); i++) {
        if (!file_has_word(own->own_fd, "cgroup.controllers", v2_names[i]))
            return fail(err, ERROR_INTERNAL, "the cgroup %s lacks the %s controller. %s",
                        own->own_path, v2_names[i], V2_REMEDY);
        size_t used = strlen(tree->enabled_by_us);
        if (!file_has_word(own->own_fd, "cgroup.subtree_control", v2_names[i]))
            snprintf(tree->enabled_by_us + used, sizeof tree->enabled_by_us - used, "-%s ",
                     v2_names[i]);
    }
    return true;
}

bool cgroup_tree_find(struct cgroup_tree *tree, const char *instance, struct error *err)
{
    OWNED_STRING v1_memory = find_membership("memory");
    *tree = (struct cgroup_tree){ .v2 = v1_memory == NULL };
    snprintf(tree->name, sizeof tree->name, "warmcell-%s", instance);
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (!find_hierarchy(tree, i, err))
            return false;
    return !tree->v2 || check_v2_controllers(tree, err);
}

static void remove_sandboxes(const struct cgroup_tree *tree, const struct hierarchy *hierarchy)
{
    OWNED_STRING path = xasprintf("%s/sandboxes", tree->name);
    OWNED_DIR dir = dir_open(hierarchy->own_fd, path);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;)
        if (entry->d_type == DT_DIR)
            cgroup_remove_folder(dirfd(dir), entry->d_name);
    cgroup_remove_folder(hierarchy->own_fd, path);
}

/* Undoes enter_leaf for whoever is still there: the caller, and perhaps the exiting server. */
static void leave_leaf(const struct cgroup_tree *tree)
{
    int own_fd = tree->of[0].own_fd;
    OWNED_FD top = openat(own_fd, tree->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char pids[4096];
    if (top < 0 || !file_read(top, "server/cgroup.procs", pids, sizeof pids))
        return;

    /* Unless ours was the root cgroup, it cannot have both controllers and processes. */
    (void)file_write(top, "cgroup.subtree_control", "-memory -pids -cpu");
    if (faccessat(own_fd, "cgroup.type", F_OK, 0) == 0)
        (void)file_write(own_fd, "cgroup.subtree_control", "%s", tree->enabled_by_us);
    for (struct slice rest = slice_of(pids); rest.length > 0;) {
        struct slice pid = slice_split(&rest, '\n');
        (void)file_write(own_fd, "cgroup.procs", "%.*s", (int)pid.length, pid.data);
    }
    cgroup_remove_folder(top, "server");
}

void cgroup_tree_remove(const struct cgroup_tree *tree)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (tree->of[i].repeat)
            continue;
        remove_sandboxes(tree, &tree->of[i]);
        if (tree->v2)
            leave_leaf(tree);
        if (faccessat(tree->of[i].own_fd, tree->name, F_OK, 0) == 0 &&
            !cgroup_remove_folder(tree->of[i].own_fd, tree->name))
            log_line("cannot remove the cgroup %s/%s: %m", tree->of[i].own_path, tree->name);
    }
}

/* These leave errno set. */

static bool enable_controllers(int dir_fd)
{
    return file_write(dir_fd, "cgroup.subtree_control", "+memory +pids +cpu");
}

static bool enter_leaf(int own_fd, int top_fd, uid_t uid, gid_t gid)
{
    /* Moving a process needs the right to write cgroup.procs where both paths meet. */
    return mkdirat(top_fd, "server", 0755) == 0 && file_write(top_fd, "server/cgroup.procs", "0") &&
           enable_controllers(own_fd) && enable_controllers(top_fd) &&
           fchownat(top_fd, "cgroup.procs", uid, gid, 0) == 0;
}

static bool create_hierarchy(const struct cgroup_tree *tree, struct hierarchy *hierarchy, uid_t uid,
                             gid_t gid)
{
    if (!hierarchy->repeat && mkdirat(hierarchy->own_fd, tree->name, 0755) < 0)
        return false;
    OWNED_FD top = openat(hierarchy->own_fd, tree->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return false;
    if (!hierarchy->repeat && ((tree->v2 && !enter_leaf(hierarchy->own_fd, top, uid, gid)) ||
                               mkdirat(top, "sandboxes", 0755) < 0))
        return false;

    hierarchy->sandboxes_fd = openat(top, "sandboxes", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return hierarchy->sandboxes_fd >= 0 && fchown(hierarchy->sandboxes_fd, uid, gid) == 0 &&
           (!tree->v2 || enable_controllers(hierarchy->sandboxes_fd));
}

static int64_t lesser_known(int64_t known, int64_t maybe)
{
    return maybe >= 0 && maybe < known ? maybe : known;
}

/* The least that `file` says in the starting cgroup and those above it, and `most`. */
static int64_t inherited_limit(const struct hierarchy *hierarchy, const char *file, int64_t most)
{
    OWNED_STRING folder = xstrdup(hierarchy->own_path);
    for (char *slash = folder + strlen(folder); slash != NULL; slash = strrchr(folder, '/')) {
        *slash = '\0';
        OWNED_STRING path = xasprintf("%s/%s", folder, file);
        most = lesser_known(most, cgroup_read_number(AT_FDCWD, path, NULL));
    }
    return most;
}

/* Sessions' limits may add up to more than there is, so their sum has a limit too. */
static bool limit_total(struct cgroup_tree *tree, int64_t reserve_bytes)
{
    const struct hierarchy *memory = &tree->of[CONTROLLER_MEMORY];
    const char *limit_file = tree->v2 ? "memory.max" : "memory.limit_in_bytes";
    int64_t total =
        inherited_limit(memory, limit_file, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    tree->memory_budget_bytes = total - MIN(reserve_bytes, total / 2);

    int64_t processes = inherited_limit(&tree->of[CONTROLLER_PIDS], "pids.max", 1 << 22);
    struct rlimit per_user;
    if (getrlimit(RLIMIT_NPROC, &per_user) == 0)
        processes = lesser_known(processes, (int64_t)per_user.rlim_cur);
    processes =
        lesser_known(processes, cgroup_read_number(AT_FDCWD, "/proc/sys/kernel/pid_max", NULL));
    processes =
        lesser_known(processes, cgroup_read_number(AT_FDCWD, "/proc/sys/kernel/threads-max", NULL));

    /* No swap for any sandbox below. The v2 file is missing where Linux has no swap at all. */
    const char *swap_file = tree->v2 ? "memory.swap.max" : "memory.swappiness";
    return (file_write(memory->sandboxes_fd, swap_file, "0") || errno == ENOENT) &&
           file_write(memory->sandboxes_fd, limit_file, "%" PRId64, tree->memory_budget_bytes) &&
           file_write(tree->of[CONTROLLER_PIDS].sandboxes_fd, "pids.max", "%" PRId64,
                      processes * 3 / 4);
}

bool cgroup_tree_create(struct cgroup_tree *tree, uid_t uid, gid_t gid, int64_t reserve_bytes,
                        struct error *err)
{
    cgroup_tree_remove(tree);
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        if (!create_hierarchy(tree, &tree->of[i], uid, gid))
            return fail(err, ERROR_INTERNAL, "cannot use the cgroup %s: %s. %s",
                        tree->of[i].own_path,
                        errno == EBUSY ? "other processes are in it" : strerror(errno),
                        tree->v2 ? V2_REMEDY : V1_REMEDY);
    return limit_total(tree, reserve_bytes) ||
           fail_errno(err, "cannot limit the sandboxes' cgroup");
}
