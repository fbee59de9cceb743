/* Files that are being received. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hex.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"
#include "server/workspace/sync.h"
#include "server/workspace/workspace.h"

bool incoming_write(struct incoming *incoming, const void *data, size_t length, struct error *err)
{
    if (incoming->fd < 0) {
        random_hex(stpcpy(incoming->path, STATE_INCOMING "/"), 32);
        incoming->fd = open(incoming->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    }
    return (incoming->fd >= 0 && fd_write_all(incoming->fd, data, length)) ||
           beneath_explain("the upload", err);
}

void incoming_begin_sync(const struct incoming *incoming)
{
    sync_begin(incoming->fd);
}

bool incoming_commit(struct incoming *incoming, const char *session, const char *path,
                     struct error *err)
{
    int64_t made = 0;
    errno = EISDIR;
    OWNED_FD parent = path_is_tree(path) ? -1 : workspace_open_parent(session, path, &made);
    if (parent < 0)
        return beneath_explain(path, err);

    /* A new version of a script stays executable. */
    struct stat old;
    if (fstatat(parent, path_name(path), &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        fchmod(incoming->fd, old.st_mode & 0777);
    if (!sync_one(incoming->fd, err))
        return false;

    /* Closed first: a file that is open for writing cannot be run. */
    fd_drop(&incoming->fd);
    if (renameat(AT_FDCWD, incoming->path, parent, path_name(path)) < 0)
        return beneath_explain(path, err);
    incoming->path[0] = '\0';
    return sync_way_to(session, path, err);
}

void incoming_discard(struct incoming *incoming)
{
    fd_drop(&incoming->fd);
    if (incoming->path[0] != '\0')
        unlink(incoming->path);
}

void incoming_discard_all(void)
{
    tree_empty(STATE_INCOMING);
}
