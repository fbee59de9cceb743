#include "server/workspace/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

static bool explain(struct error *err)
{
    return errno == ENOSPC || errno == EDQUOT ? beneath_explain(".", err)
                                              : fail_errno(err, "cannot put files on disk");
}

void sync_begin(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

/* Some file systems have no way to sync a folder, and say EINVAL. */
bool sync_one(int fd, struct error *err)
{
    return fsync(fd) == 0 || errno == EINVAL || explain(err);
}

bool sync_file_system(int fd, struct error *err)
{
    return syncfs(fd) == 0 || explain(err);
}

struct walk {
    bool waits; /* Or it only begins. */
    int entries;
    struct error *err;
};

/* Gives up, with no error set, once it has seen more than SYNC_MAX_SINGLY entries. */
static bool walk_folder(struct walk *walk, int folder_fd)
{
    OWNED_DIR dir = dir_open(folder_fd, ".");
    if (dir == NULL)
        return beneath_vanished() || explain(walk->err);
    for (struct dirent *entry; (entry = dir_next(dir)) != NULL;) {
        if (++walk->entries > SYNC_MAX_SINGLY)
            return false;
        struct stat status;
        OWNED_FD fd = -1;
        if (!beneath_inspect(folder_fd, entry->d_name, &status, &fd) && !beneath_vanished())
            return explain(walk->err);
        if (fd < 0)
            continue;
        if (!S_ISDIR(status.st_mode) && !walk->waits)
            sync_begin(fd);
        else if (!(S_ISDIR(status.st_mode) ? walk_folder(walk, fd) : sync_one(fd, walk->err)))
            return false;
    }
    return !walk->waits || sync_one(folder_fd, walk->err);
}

/* With every file under way first, they share one commit of the journal. */
bool sync_tree(int folder_fd, struct error *err)
{
    struct walk first = { .err = err }, second = { .waits = true, .err = err };
    if (walk_folder(&first, folder_fd) && walk_folder(&second, folder_fd))
        return true;
    return (first.entries > SYNC_MAX_SINGLY || second.entries > SYNC_MAX_SINGLY) &&
           sync_file_system(folder_fd, err);
}

/* The latest sessions whose own folders have been synced. Those never change, so once is enough. */
static struct {
    pthread_mutex_t lock;
    char ids[256][40];
    size_t next;
} settled = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool is_settled(const char *session)
{
    bool found = false;
    pthread_mutex_lock(&settled.lock);
    for (size_t i = 0; !found && i < LENGTH(settled.ids); i++)
        found = strcmp(settled.ids[i], session) == 0;
    pthread_mutex_unlock(&settled.lock);
    return found;
}

static void mark_settled(const char *session)
{
    pthread_mutex_lock(&settled.lock);
    snprintf(settled.ids[settled.next++ % LENGTH(settled.ids)], sizeof settled.ids[0], "%s",
             session);
    pthread_mutex_unlock(&settled.lock);
}

bool sync_folder(const char *path, struct error *err)
{
    OWNED_FD folder = beneath_open(AT_FDCWD, path, O_DIRECTORY);
    return folder < 0 ? explain(err) : sync_one(folder, err);
}

static bool settle(const char *session, struct error *err)
{
    if (is_settled(session))
        return true;
    OWNED_STRING own = xasprintf(STATE_SESSIONS "/%s", session);
    if (!sync_folder(own, err) || !sync_folder(STATE_SESSIONS, err))
        return false;
    mark_settled(session);
    return true;
}

/* Also those that were there already, because a cell may have made them a moment ago. */
bool sync_way_to(const char *session, const char *path, struct error *err)
{
    OWNED_FD folder = workspace_open_folder(session, path_is_in_tmp(path) ? PATH_TMP : "", err);
    if (folder < 0 || !sync_one(folder, err) || !settle(session, err))
        return false;
    for (const char *name = path_in_tree(path), *slash; (slash = strchr(name, '/')) != NULL;
         name = slash + 1) {
        OWNED_STRING step = xstrndup(name, (size_t)(slash - name));
        OWNED_FD above = fd_take(&folder);
        folder = beneath_open(above, step, O_DIRECTORY);
        if (folder < 0)
            return beneath_vanished() || explain(err);
        if (!sync_one(folder, err))
            return false;
    }
    return true;
}

bool workspace_sync(const char *session, struct error *err)
{
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s", session);
    OWNED_FD own = beneath_open(AT_FDCWD, path, O_DIRECTORY);
    return own < 0 ? explain(err) : sync_tree(own, err) && settle(session, err);
}
