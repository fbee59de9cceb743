#include "server/workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"
#include "server/workspace/sync.h"

static char *folder_of(const char *session, const char *part)
{
    return xasprintf(STATE_SESSIONS "/%s%s", session, part);
}

static int open_tree_of(const char *session, const char *path)
{
    OWNED_STRING folder = folder_of(session, path_is_in_tmp(path) ? "/tmp" : "/home");
    return beneath_open(AT_FDCWD, folder, O_DIRECTORY);
}

static int open_in_workspace(const char *session, const char *path, int flags)
{
    OWNED_FD tree = open_tree_of(session, path);
    return tree < 0 ? -1 : beneath_open(tree, path_in_tree(path), flags);
}

int workspace_open_parent(const char *session, const char *path, int64_t *made)
{
    OWNED_FD tree = open_tree_of(session, path);
    return tree < 0 ? -1 : beneath_open_parent(tree, path_in_tree(path), made);
}

bool workspace_prepare(const char *session, struct error *err)
{
    static const char *const parts[] = { "", "/home", "/tmp" };
    for (size_t i = 0; i < LENGTH(parts); i++) {
        OWNED_STRING path = folder_of(session, parts[i]);
        if (mkdir(path, 0700) < 0 && (errno != EEXIST || chmod(path, 0700) < 0))
            return beneath_explain(".", err);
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

void workspace_clear_tmp(const char *session)
{
    OWNED_STRING path = folder_of(session, "/tmp");
    tree_empty(path);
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
    beneath_explain(path, err);
    return -1;
}

int workspace_open_folder(const char *session, const char *path, struct error *err)
{
    int fd = open_in_workspace(session, path, O_DIRECTORY);
    if (fd < 0)
        beneath_explain(path, err);
    return fd;
}

char *workspace_read_link(const char *session, const char *path)
{
    OWNED_FD parent = workspace_open_parent(session, path, NULL);
    return parent < 0 ? NULL : beneath_read_link(parent, path_name(path));
}

bool workspace_remove(const char *session, const char *path, bool recursive, struct error *err)
{
    if (path_is_tree(path))
        return fail(err, ERROR_INVALID_PATH,
                    "the workspace and " PATH_TMP " cannot be removed; remove what they hold");
    OWNED_FD parent = workspace_open_parent(session, path, NULL);
    if (parent >= 0 && unlinkat(parent, path_name(path), 0) == 0)
        return sync_way_to(session, path, err);
    if (errno != EISDIR)
        return beneath_explain(path, err);
    if (!recursive)
        return fail(
            err, ERROR_CONFLICT,
            "\"%.300s\" is a folder; add ?recursive=true to delete it with all that it holds",
            path);
    return tree_remove(parent, path_name(path)) ? sync_way_to(session, path, err)
                                                : beneath_explain(path, err);
}
