#include "sandbox/init/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/list.h"

enum {
    WATCH_ABOVE_NODES = 64,
    MAX_NODES = 500000,
    PATIENCE_US = 3000000,
    NS_PER_S = 1000000000,
    WATCHED_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB,
};

/* A folder that has been renamed into another's place may have been changed at the same time. */
struct edition {
    int64_t changed_ns;
    ino_t inode;
};

struct node {
    const char *name; /* First, so that a pointer to a name is a key for `by_name`. */
    struct node *parent;
    struct list sibling;
    unsigned seen_round, reported_round;
    bool is_folder;
    union {
        struct {
            int64_t size, modified_ns;
            ino_t inode;
        };
        struct {
            void *by_name;
            struct list children;
            int watch;
            struct edition listed;
            bool is_listed; /* Wholly, and so much later that any change would show. */
        };
    };
    char name_bytes[];
};

static struct {
    struct node *root;
    size_t node_count;
    void *by_watch;
    int inotify_fd;
    bool inotify_refused; /* For good: it ran out of watches. */
    bool abandoned;       /* For good: the workspace is too large to index. */
    bool has_blind_spot;  /* Some folder cannot be read. */
    bool distrusts_silence;
    int64_t newest_ns;

    /* Of the update under way. */
    unsigned round;
    bool shallow; /* Folders that are known are not entered. */
    int64_t deadline_us;
    survey_handler *changed;
    struct buffer path; /* Of the node in hand, from "./". */
} survey = { .inotify_fd = -1 };

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_watches(const void *a, const void *b)
{
    return ((const struct node *)a)->watch - ((const struct node *)b)->watch;
}

static struct node *found(void *slot)
{
    return slot != NULL ? *(struct node **)slot : NULL;
}

static struct node *find_watched(int watch)
{
    struct node key = { .watch = watch };
    return found(tfind(&key, &survey.by_watch, compare_watches));
}

static void forget_watch(struct node *folder)
{
    if (folder != NULL && folder->watch >= 0) {
        tdelete(folder, &survey.by_watch, compare_watches);
        folder->watch = -1;
    }
}

static void watch_folder(struct node *folder)
{
    if (survey.inotify_fd < 0)
        return;
    int watch = inotify_add_watch(survey.inotify_fd, survey.path.data,
                                  WATCHED_EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW);
    if (watch < 0 && errno != ENOENT && errno != EACCES) {
        survey.inotify_refused = true;
        fd_drop(&survey.inotify_fd);
    }
    if (watch < 0)
        return;

    /* A folder that was moved here keeps its watch, which its old node must not remove. */
    forget_watch(find_watched(watch));
    forget_watch(folder);
    folder->watch = watch;
    tsearch(folder, &survey.by_watch, compare_watches);
}

static void report(struct node *file, enum change change)
{
    if (file->reported_round != survey.round || change == CHANGE_DELETED)
        survey.changed(change, slice_from(buffer_slice(&survey.path), strlen("./")),
                       change == CHANGE_DELETED ? 0 : (uint64_t)file->size);
    file->reported_round = survey.round;
}

/* Returns the length to go back to. */
static size_t descend(const char *name)
{
    size_t length = survey.path.length;
    buffer_puts(&survey.path, "/");
    buffer_puts(&survey.path, name);
    return length;
}

static struct node *add_node(struct node *parent, const char *name, bool is_folder)
{
    size_t size = strlen(name) + 1;
    struct node *node = xcalloc(1, sizeof *node + size);
    node->name = memcpy(node->name_bytes, name, size);
    node->parent = parent;
    node->is_folder = is_folder;
    if (is_folder) {
        list_init(&node->children);
        node->watch = -1;
    }
    if (parent != NULL) {
        list_append(&parent->children, &node->sibling);
        tsearch(node, &parent->by_name, compare_names);
    }
    survey.node_count++;
    return node;
}

/* The path in hand is the node's parent's. Recursion is bounded by PATH_MAX_DEPTH. */
static void remove_node(struct node *node)
{
    size_t length = descend(node->name);
    if (node->is_folder) {
        list_for_each (child, &node->children, struct node, sibling)
            remove_node(child);
        if (node->watch >= 0 && survey.inotify_fd >= 0)
            inotify_rm_watch(survey.inotify_fd, node->watch);
        forget_watch(node);
    } else if (!survey.abandoned) {
        report(node, CHANGE_DELETED);
    }
    buffer_truncate(&survey.path, length);
    tdelete(node, &node->parent->by_name, compare_names);
    list_remove(&node->sibling);
    free(node);
    survey.node_count--;
}

static void compare_file(struct node *file, const struct stat *status, bool is_new, bool written)
{
    int64_t modified_ns = nanoseconds(status->st_mtim);
    bool differs = file->size != status->st_size || file->modified_ns != modified_ns ||
                   file->inode != status->st_ino;
    file->size = status->st_size;
    file->modified_ns = modified_ns;
    file->inode = status->st_ino;
    if (is_new || differs || written)
        report(file, is_new ? CHANGE_CREATED : CHANGE_MODIFIED);
    if (nanoseconds(status->st_ctim) > survey.newest_ns)
        survey.newest_ns = nanoseconds(status->st_ctim);
}

static void scan_folder(struct node *folder, unsigned depth);

/* Brings one name up to date, with all beneath it. The path in hand is the folder's. */
static void examine(struct node *folder, const char *name, unsigned depth, bool written)
{
    struct stat status;
    size_t length = descend(name);
    bool exists = lstat(survey.path.data, &status) == 0;
    survey.has_blind_spot |= !exists && errno != ENOENT && errno != ENOTDIR;
    if (!exists)
        folder->is_listed = false; /* A folder above may only be away for a moment. */
    buffer_truncate(&survey.path, length);
    bool is_folder = exists && S_ISDIR(status.st_mode);
    bool wanted = is_folder ? name[0] != '.' && strcmp(name, "__pycache__") != 0
                            : exists && S_ISREG(status.st_mode);

    struct node *node = found(tfind(&name, &folder->by_name, compare_names));
    if (node != NULL && (!wanted || node->is_folder != is_folder)) {
        remove_node(node);
        node = NULL;
    }
    if (!wanted)
        return;

    bool is_new = node == NULL;
    if (is_new)
        node = add_node(folder, name, is_folder);
    node->seen_round = survey.round;
    descend(name);
    if (!is_folder)
        compare_file(node, &status, is_new, written);
    else if (is_new || !survey.shallow)
        scan_folder(node, depth + 1);
    buffer_truncate(&survey.path, length);
    survey.abandoned |= survey.node_count > MAX_NODES || clock_now_us() > survey.deadline_us;
}

/* Of the path in hand. */
static struct edition read_edition(void)
{
    struct stat status;
    if (lstat(survey.path.data, &status) < 0)
        return (struct edition){ -1, 0 };
    return (struct edition){ nanoseconds(status.st_ctim), status.st_ino };
}

static bool has_changed(const struct node *folder)
{
    struct edition now = read_edition();
    return now.changed_ns != folder->listed.changed_ns || now.inode != folder->listed.inode;
}

static int64_t tick_ns(void)
{
    struct timespec tick;
    clock_gettime(CLOCK_REALTIME_COARSE, &tick);
    return nanoseconds(tick);
}

static void list_folder(struct node *folder, unsigned depth)
{
    OWNED_DIR dir = depth < PATH_MAX_DEPTH ? dir_open(AT_FDCWD, survey.path.data) : NULL;
    folder->is_listed = false;
    if (dir == NULL) {
        survey.has_blind_spot = true;
        return;
    }
    watch_folder(folder); /* Before reading, or a new file could slip between the two. */
    int64_t now_ns = tick_ns();
    folder->listed = read_edition();

    /* Some file systems keep whole seconds, and so would hide a change until the next. */
    folder->is_listed =
        folder->listed.changed_ns < now_ns && folder->listed.changed_ns % NS_PER_S != 0;

    list_for_each (child, &folder->children, struct node, sibling)
        child->seen_round = 0;
    for (struct dirent *entry; !survey.abandoned && (entry = dir_next(dir)) != NULL;)
        examine(folder, entry->d_name, depth, false);
    list_for_each (child, &folder->children, struct node, sibling)
        if (child->seen_round == 0)
            remove_node(child);
    folder->is_listed &= !survey.has_blind_spot;
}

/* The path in hand is the folder's own. One that has not changed holds the names that it held. */
static void scan_folder(struct node *folder, unsigned depth)
{
    if (survey.inotify_fd >= 0 || survey.distrusts_silence || !folder->is_listed ||
        has_changed(folder)) {
        list_folder(folder, depth);
        return;
    }
    list_for_each (child, &folder->children, struct node, sibling) {
        OWNED_STRING name = xstrdup(child->name); /* The node may go. */
        examine(folder, name, depth, false);
    }
}

/* Makes the path in hand the node's, and returns its depth. */
static unsigned go_to(const struct node *node)
{
    if (node->parent == NULL) {
        buffer_truncate(&survey.path, 0);
        buffer_puts(&survey.path, ".");
        return 0;
    }
    unsigned depth = go_to(node->parent);
    descend(node->name);
    return depth + 1;
}

/* Handles the events that are queued now, and no later ones. False if that is not enough. */
static bool follow_events(void)
{
    int queued = 0;
    if (survey.inotify_fd < 0 || ioctl(survey.inotify_fd, FIONREAD, &queued) < 0)
        return false;
    if (queued == 0)
        return true;
    OWNED_STRING events = xcalloc((size_t)queued, 1);
    ssize_t length = read(survey.inotify_fd, events, (size_t)queued);

    for (ssize_t at = 0; at < length && !survey.abandoned;) {
        const struct inotify_event *event = (void *)(events + at);
        at += (ssize_t)(sizeof *event + event->len);
        if (event->mask & IN_Q_OVERFLOW)
            return false;
        struct node *folder = find_watched(event->wd);
        if (folder != NULL && event->len > 0)
            examine(folder, event->name, go_to(folder), event->mask & IN_MODIFY);
    }
    return length > 0 && !survey.has_blind_spot; /* It may have been lifted. */
}

/* The server only ever adds, renames or removes, each of which changes a folder. */
static void scan_changed_folders(struct node *folder)
{
    unsigned depth = go_to(folder);
    survey.shallow = true;
    if (has_changed(folder))
        scan_folder(folder, depth);
    survey.shallow = false;
    list_for_each (child, &folder->children, struct node, sibling)
        if (child->is_folder && !survey.abandoned)
            scan_changed_folders(child);
}

static void scan_everything(void)
{
    survey.has_blind_spot = false;
    scan_folder(survey.root, go_to(survey.root));
}

bool survey_update(survey_handler *changed)
{
    if (survey.abandoned)
        return false;
    if (survey.root == NULL)
        survey.root = add_node(NULL, ".", true);
    survey.round++;
    survey.deadline_us = clock_now_us() + PATIENCE_US;
    survey.changed = changed;

    if (!follow_events())
        scan_everything();
    else if (survey.distrusts_silence)
        scan_changed_folders(survey.root);
    if (survey.inotify_fd < 0 && !survey.inotify_refused && !survey.abandoned &&
        survey.node_count > WATCH_ABOVE_NODES) {
        survey.inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        if (survey.inotify_fd >= 0)
            scan_everything();
    }

    if (survey.abandoned) {
        fd_drop(&survey.inotify_fd);
        list_for_each (child, &survey.root->children, struct node, sibling)
            remove_node(child);
    }
    return !survey.abandoned && !survey.has_blind_spot;
}

void survey_arm(void)
{
    /* File times move in ticks, so a rewrite within the tick of the last write would not show. */
    enum { LONGEST_TICK_MS = 10 };
    for (int waited_ms = 0; survey.inotify_fd < 0 && waited_ms <= LONGEST_TICK_MS; waited_ms++) {
        if (tick_ns() > survey.newest_ns)
            return;
        clock_sleep_ms(1);
    }
    survey.newest_ns = 0; /* The clock was set back. */
}

void survey_distrust_silence(void)
{
    survey.distrusts_silence = true;
}
