#include "server/workspace/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/workspace/path.h"

/* Non-blocking, or a FIFO would hold the worker for ever. */
int beneath_open(int dir_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV,
    };
    return (int)syscall(SYS_openat2, dir_fd, path[0] != '\0' ? path : ".", &how, sizeof how);
}

int beneath_open_parent(int dir_fd, const char *path, int64_t *made)
{
    const char *name = path_name(path);
    OWNED_STRING folder = xstrndup(path, name > path ? (size_t)(name - path) - 1 : 0);
    OWNED_FD parent = beneath_open(dir_fd, folder, O_DIRECTORY);
    if (parent >= 0 || errno != ENOENT || made == NULL)
        return fd_take(&parent);

    parent = beneath_open(dir_fd, "", O_DIRECTORY);
    for (struct slice rest = slice_of(folder); parent >= 0 && rest.length > 0;) {
        struct slice part = slice_split(&rest, '/');
        OWNED_STRING step = xstrndup(part.data, part.length);
        OWNED_FD above = fd_take(&parent);
        bool fresh = mkdirat(above, step, 0755) == 0;
        *made += fresh;
        if (fresh || errno == EEXIST)
            parent = beneath_open(above, step, O_DIRECTORY);
    }
    return fd_take(&parent);
}

bool beneath_inspect(int dir_fd, const char *name, struct stat *status, int *fd)
{
    if (fstatat(dir_fd, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return true;
    OWNED_FD opened = beneath_open(dir_fd, name, 0);
    if (opened < 0 || fstat(opened, status) < 0)
        return false;
    if (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode))
        *fd = fd_take(&opened);
    return true;
}

char *beneath_read_link(int dir_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(dir_fd, name, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

bool beneath_vanished(void)
{
    /* EXDEV: it was moved out of its folder while it was being opened. */
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO ||
           errno == EXDEV;
}

bool beneath_explain(const char *path, struct error *err)
{
    if (path[0] == '\0')
        path = ".";
    switch (errno) {
    case ENOENT:
        return fail(err, ERROR_FILE_NOT_FOUND,
                    "there is no \"%.300s\" in the %s; list its files to see what there is", path,
                    path_is_in_tmp(path) ? "session" : "workspace");
    case ELOOP:
    case EXDEV:
        return fail(err, ERROR_INVALID_PATH,
                    "\"%.300s\" is or passes through a symbolic link, which is never followed; use "
                    "the file's own path",
                    path);
    case ENOTDIR:
        return fail(err, ERROR_CONFLICT, "\"%.300s\" has a file where a folder is needed", path);
    case EISDIR:
        return fail(err, ERROR_CONFLICT, "\"%.300s\" is a folder, not a file", path);
    case ENXIO:
        return fail(err, ERROR_CONFLICT, "\"%.300s\" is not a regular file", path);
    case ENOTEMPTY:
    case EAGAIN:
        return fail(err, ERROR_CONFLICT,
                    "the session keeps changing \"%.300s\"; try again when it has stopped", path);
    case ENAMETOOLONG:
        return fail(err, ERROR_INVALID_PATH, "\"%.300s\" is too long for the server's disk", path);
    case ENOSPC:
    case EDQUOT:
        return fail(err, ERROR_SERVER_FULL, "the server's disk is full; try again later");
    default:
        return fail_errno(err, "cannot reach a workspace file");
    }
}
