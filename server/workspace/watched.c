#include "server/workspace/watched.h"

#include <fcntl.h>
#include <search.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/protocol.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

/* Of a worker's time at a stretch. A cell can make work faster than it is done. */
enum { PATIENCE_US = 5000000, FOLDER_BYTES = 256 };

struct watched_folder {
    int number; /* First, so that a number is a key. */
    ino_t inode;
    char *name;
    struct list node;
};

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct watched_folder *find_folder(const struct watched *watched, int number)
{
    struct watched_folder **slot = tfind(&number, &watched->by_number, compare_numbers);
    return slot != NULL ? *slot : NULL;
}

static void rename_folder(struct watched *watched, struct watched_folder *folder, const char *name)
{
    if (folder->name != NULL)
        watched->bytes -= FOLDER_BYTES + strlen(folder->name);
    free(folder->name);
    folder->name = name != NULL ? xstrdup(name) : NULL;
    if (name != NULL)
        watched->bytes += FOLDER_BYTES + strlen(name);
}

static void forget_folder(struct watched *watched, struct watched_folder *folder)
{
    notify_remove(watched->listener, folder->number);
    tdelete(folder, &watched->by_number, compare_numbers);
    list_remove(&folder->node);
    rename_folder(watched, folder, NULL);
    free(folder);
}

static bool check_patience(const struct watched *watched, struct error *err)
{
    return clock_thread_us() < watched->deadline_us ||
           fail(err, ERROR_QUEUE_FULL, "the tree is too large, or changes too much, to be watched");
}

/* For what was made where it could not be seen. */
static bool report_arrival(struct watched *watched, const char *name, bool is_folder,
                           struct error *err)
{
    return watched->report(watched, FILE_CREATED, name, err) &&
           (is_folder || watched->report(watched, FILE_WRITTEN, name, err));
}

/* -1 if it has gone since, which a later event will tell. */
static int open_folder(const struct watched *watched, const char *name)
{
    struct error unused;
    OWNED_STRING path = path_join(watched->folder, name);
    return workspace_open_folder(watched->session, path, &unused);
}

/* Covering a tree */

static bool is_folder(DIR *dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool add_folder(struct watched *watched, int fd, const char *name, bool *is_new,
                       struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot inspect a watched folder");
    int number = notify_add(watched->listener, fd, err);
    if (number < 0)
        return false;
    struct watched_folder *folder = find_folder(watched, number);
    *is_new = folder == NULL;
    if (*is_new) {
        folder = xcalloc(1, sizeof *folder);
        *folder = (struct watched_folder){ .number = number, .inode = status.st_ino };
        list_append(&watched->folders, &folder->node);
        tsearch(folder, &watched->by_number, compare_numbers);
    }
    rename_folder(watched, folder, name);
    return true;
}

static bool check_reach(const char *name, struct error *err)
{
    size_t depth = 1;
    for (const char *at = name; *at != '\0'; at++)
        depth += *at == '/';
    return (depth <= PATH_MAX_DEPTH && strlen(name) <= PATH_MAX_BYTES) ||
           fail(err, ERROR_INVALID_PATH, "the tree has folders that lie too deep to be watched");
}

/*
 * Watches a folder and then reads it, so that nothing falls between. If `announces`, what a folder
 * held before it was watched is reported, at the price of sometimes being reported twice.
 */
static bool cover(struct watched *watched, int parent_fd, const char *entry_name, const char *name,
                  bool announces, struct error *err)
{
    bool is_new = false;
    OWNED_DIR dir = dir_open(parent_fd, entry_name);
    if (dir == NULL)
        return true;
    if (!check_reach(name, err) || !add_folder(watched, dirfd(dir), name, &is_new, err))
        return false;
    for (struct dirent *entry; watched->recursive && (entry = dir_next(dir)) != NULL;) {
        OWNED_STRING child = path_join(name, entry->d_name);
        bool descends = is_folder(dir, entry);
        if (!check_patience(watched, err) ||
            (announces && is_new && !report_arrival(watched, child, descends, err)) ||
            (descends && !cover(watched, dirfd(dir), entry->d_name, child, announces, err)))
            return false;
    }
    return true;
}

bool watched_open(struct watched *watched, struct error *err)
{
    watched->deadline_us = clock_thread_us() + PATIENCE_US;
    OWNED_FD fd = workspace_open_folder(watched->session, watched->folder, err);
    return fd >= 0 && cover(watched, fd, ".", "", false, err);
}

void watched_close(struct watched *watched)
{
    list_for_each (folder, &watched->folders, struct watched_folder, node)
        forget_folder(watched, folder);
    free(string_take(&watched->moved_folder));
}

/* Events */

static bool is_in_place(const struct watched *watched, const struct watched_folder *folder)
{
    struct stat status;
    OWNED_FD fd = open_folder(watched, folder->name);
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == folder->inode;
}

/* Those that arrived elsewhere in the tree have their new names by now. */
static void forget_moved(struct watched *watched)
{
    OWNED_STRING moved = string_take(&watched->moved_folder);
    if (moved == NULL)
        return;
    list_for_each (folder, &watched->folders, struct watched_folder, node)
        if (path_lies_in(folder->name, moved) && !is_in_place(watched, folder))
            forget_folder(watched, folder);
}

static bool ends_move(const struct watched *watched, const struct inotify_event *event)
{
    return (event->mask & IN_MOVED_TO) && event->cookie == watched->move_cookie;
}

static bool on_new_name(struct watched *watched, const struct inotify_event *event,
                        const char *name, struct error *err)
{
    /* An upload is one of those that come from outside, whole. */
    bool from_outside = (event->mask & IN_MOVED_TO) && !ends_move(watched, event);
    if (!(from_outside ? report_arrival(watched, name, event->mask & IN_ISDIR, err)
                       : watched->report(watched, FILE_CREATED, name, err)))
        return false;
    OWNED_FD fd = watched->recursive && (event->mask & IN_ISDIR) ? open_folder(watched, name) : -1;
    return fd < 0 || cover(watched, fd, ".", name, true, err);
}

static bool on_own_event(struct watched *watched, struct watched_folder *folder, uint32_t mask,
                         struct error *err)
{
    if (mask & IN_IGNORED) {
        forget_folder(watched, folder);
        return true;
    }
    if (folder->name[0] != '\0')
        return true; /* Its parent tells the same. */
    if (mask & IN_ATTRIB)
        return watched->report(watched, FILE_TOUCHED, "", err);
    watched_close(watched);
    return watched->report(watched, mask & IN_MOVE_SELF ? FILE_RENAMED : FILE_REMOVED, "", err);
}

static bool on_event(struct watched *watched, const struct inotify_event *event, struct error *err)
{
    if (!ends_move(watched, event))
        forget_moved(watched);
    struct watched_folder *folder = find_folder(watched, event->wd);
    if (folder == NULL)
        return true;
    if (event->len == 0)
        return on_own_event(watched, folder, event->mask, err);

    OWNED_STRING name = path_join(folder->name, event->name);
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        return on_new_name(watched, event, name, err);
    if (event->mask & IN_MOVED_FROM) {
        watched->move_cookie = event->cookie;
        watched->moved_folder = event->mask & IN_ISDIR ? xstrdup(name) : NULL;
    }
    return watched->report(watched,
                           event->mask & IN_MOVED_FROM ? FILE_RENAMED
                           : event->mask & IN_DELETE   ? FILE_REMOVED
                           : event->mask & IN_MODIFY   ? FILE_WRITTEN
                                                       : FILE_TOUCHED,
                           name, err);
}

bool watched_digest(struct watched *watched, struct slice events, struct error *err)
{
    watched->deadline_us = clock_thread_us() + PATIENCE_US;
    while (events.length > 0) {
        const struct inotify_event *event = (const void *)events.data;
        events = slice_from(events, sizeof *event + event->len);
        if (!check_patience(watched, err) || !on_event(watched, event, err))
            return false;
    }
    return true;
}
