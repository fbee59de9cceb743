#include "server/workspace/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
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

/* Also those that were there already, because a cell may have made them a moment ago. */
bool sync_way_to(const char *session, const char *path, struct error *err)
{
    OWNED_STRING way = xasprintf(STATE_SESSIONS "/%s/home/%s", session, path);
    OWNED_FD folder = AT_FDCWD;
    for (char *name = way, *slash; (slash = strchr(name, '/')) != NULL; name = slash + 1) {
        *slash = '\0';
        OWNED_FD above = fd_take(&folder);
        folder = beneath_open(above, name, O_DIRECTORY);
        if (folder < 0)
            return beneath_vanished() || explain(err);
        if (!sync_one(folder, err))
            return false;
    }
    return true;
}

bool workspace_sync(const char *session, struct error *err)
{
    OWNED_FD all = beneath_open(AT_FDCWD, STATE_SESSIONS, O_DIRECTORY);
    OWNED_FD own = all < 0 ? -1 : beneath_open(all, session, O_DIRECTORY);
    return own < 0 ? explain(err) : sync_tree(own, err) && sync_one(all, err);
}
