#include "server/workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hex.h"
#include "base/log.h"
#include "server/store/state.h"
#include "server/workspace/path.h"

/* Turns errno into what a client should hear. */
static bool explain(const char *path, struct error *err)
{
    switch (errno) {
    case ENOENT:
        return fail(err, ERROR_FILE_NOT_FOUND,
                    "there is no \"%.300s\" in the workspace; list its files to see what there is",
                    path);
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
    case ENOSPC:
    case EDQUOT:
        return fail(err, ERROR_SERVER_FULL, "the server's disk is full; try again later");
    default:
        return fail_errno(err, "cannot reach a workspace file");
    }
}

static char *folder_of(const char *session, const char *part)
{
    return xasprintf(STATE_SESSIONS "/%s%s", session, part);
}

/* Non-blocking, or a FIFO would hold the worker for ever. */
static int open_beneath(int dir_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV,
    };
    return (int)syscall(SYS_openat2, dir_fd, path[0] != '\0' ? path : ".", &how, sizeof how);
}

static int open_in_workspace(const char *session, const char *path, int flags)
{
    OWNED_STRING home_path = folder_of(session, "/home");
    OWNED_FD home = open_beneath(AT_FDCWD, home_path, O_DIRECTORY);
    return home < 0 ? -1 : open_beneath(home, path, flags);
}

static int open_parent(const char *session, const char *path, bool create)
{
    OWNED_FD parent = open_in_workspace(session, "", O_DIRECTORY);
    for (struct slice rest = { path, (size_t)(path_name(path) - path) };
         parent >= 0 && rest.length > 0;) {
        struct slice part = slice_split(&rest, '/');
        OWNED_STRING name = xstrndup(part.data, part.length);
        OWNED_FD above = fd_take(&parent);
        if (!create || mkdirat(above, name, 0755) == 0 || errno == EEXIST)
            parent = open_beneath(above, name, O_DIRECTORY);
    }
    return fd_take(&parent);
}

bool workspace_prepare(const char *session, struct error *err)
{
    static const char *const parts[] = { "", "/home", "/tmp" };
    for (size_t i = 0; i < LENGTH(parts); i++) {
        OWNED_STRING path = folder_of(session, parts[i]);
        if (mkdir(path, 0700) < 0 && (errno != EEXIST || chmod(path, 0700) < 0))
            return explain(".", err);
    }
    return true;
}

static void remove_folder(const char *session, const char *part)
{
    OWNED_STRING path = folder_of(session, part);
    if (!tree_remove(AT_FDCWD, path))
        log_line("cannot remove %s: %m", path);
}

void workspace_destroy(const char *session)
{
    remove_folder(session, "");
}

static void remove_contents(const char *path)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, path);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;)
        tree_remove(dirfd(dir), entry->d_name);
}

void workspace_clear_tmp(const char *session)
{
    OWNED_STRING path = folder_of(session, "/tmp");
    remove_contents(path);
}

struct tree_size workspace_measure(const char *session, int64_t most_entries)
{
    struct tree_size size = { 0 };
    OWNED_STRING home = folder_of(session, "/home");
    OWNED_STRING tmp = folder_of(session, "/tmp");
    tree_measure(AT_FDCWD, home, most_entries, &size);
    tree_measure(AT_FDCWD, tmp, most_entries, &size);
    return size;
}

int workspace_open_file(const char *session, const char *path, struct stat *status,
                        struct error *err)
{
    OWNED_FD fd = open_in_workspace(session, path, 0);
    if (fd >= 0 && fstat(fd, status) == 0) {
        if (S_ISREG(status->st_mode) && fcntl(fd, F_SETFL, 0) == 0)
            return fd_take(&fd);
        errno = S_ISDIR(status->st_mode) ? EISDIR : ENXIO;
    }
    explain(path, err);
    return -1;
}

int workspace_open_folder(const char *session, const char *path, struct error *err)
{
    int fd = open_in_workspace(session, path, O_DIRECTORY);
    if (fd < 0)
        explain(path, err);
    return fd;
}

bool workspace_remove(const char *session, const char *path, bool recursive, struct error *err)
{
    OWNED_FD parent = open_parent(session, path, false);
    if (parent >= 0 && unlinkat(parent, path_name(path), 0) == 0)
        return true;
    if (errno != EISDIR)
        return explain(path, err);
    if (!recursive)
        return fail(
            err, ERROR_CONFLICT,
            "\"%.300s\" is a folder; add ?recursive=true to delete it with all that it holds",
            path);
    return tree_remove(parent, path_name(path)) || explain(path, err);
}

bool incoming_write(struct incoming *incoming, const void *data, size_t length, struct error *err)
{
    if (incoming->fd < 0) {
        random_hex(stpcpy(incoming->path, STATE_INCOMING "/"), 32);
        incoming->fd = open(incoming->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    }
    return (incoming->fd >= 0 && fd_write_all(incoming->fd, data, length)) ||
           explain("the upload", err);
}

bool incoming_commit(struct incoming *incoming, const char *session, const char *path,
                     struct error *err)
{
    OWNED_FD parent = open_parent(session, path, true);
    if (parent < 0)
        return explain(path, err);

    /* A new version of a script stays executable. */
    struct stat old;
    if (fstatat(parent, path_name(path), &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        fchmod(incoming->fd, (old.st_mode & 0777) | 0600);

    /* Closed first: a file that is open for writing cannot be run. */
    fd_drop(&incoming->fd);
    if (renameat(AT_FDCWD, incoming->path, parent, path_name(path)) < 0)
        return explain(path, err);
    incoming->path[0] = '\0';
    return true;
}

void incoming_discard(struct incoming *incoming)
{
    fd_drop(&incoming->fd);
    if (incoming->path[0] != '\0')
        unlink(incoming->path);
}

void incoming_discard_all(void)
{
    remove_contents(STATE_INCOMING);
}
