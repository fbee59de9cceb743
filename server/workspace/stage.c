#include "server/workspace/stage.h"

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

bool stage_open(struct stage *stage, struct error *err)
{
    random_hex(stpcpy(stage->path, STATE_INCOMING "/"), 32);
    if (mkdir(stage->path, 0700) == 0)
        stage->fd = beneath_open(AT_FDCWD, stage->path, O_DIRECTORY);
    return stage->fd >= 0 || beneath_explain("the upload", err);
}

/* Nothing else writes here, so what is in the way came from the same archive. */
static bool explain(const char *path, struct error *err)
{
    if (errno == ELOOP || errno == ENOTDIR || errno == EISDIR)
        return fail(err, ERROR_INVALID_PATH, "an earlier entry is %s",
                    errno == EISDIR ? "a folder of the same name"
                                    : "a file or a link where this one needs a folder");
    return beneath_explain(path, err);
}

/* The parent of `path`, in which its name is free. */
static int make_room(struct stage *stage, const char *path)
{
    OWNED_FD parent = beneath_open_parent(stage->fd, path, &stage->made);
    if (parent < 0 || (unlinkat(parent, path_name(path), 0) < 0 && errno != ENOENT))
        return -1;
    stage->made++;
    return fd_take(&parent);
}

bool stage_add_folder(struct stage *stage, const char *path, struct error *err)
{
    OWNED_STRING inside = xasprintf("%s%s", path, path[0] != '\0' ? "/" : "");
    OWNED_FD folder = beneath_open_parent(stage->fd, inside, &stage->made);
    return folder >= 0 || explain(path, err);
}

bool stage_add_symlink(struct stage *stage, const char *path, const char *target, struct error *err)
{
    OWNED_FD parent = make_room(stage, path);
    return (parent >= 0 && symlinkat(target, parent, path_name(path)) == 0) || explain(path, err);
}

bool stage_add_hard_link(struct stage *stage, const char *path, const char *original,
                         struct error *err)
{
    /* Not of a symbolic link, which would point somewhere else from its new place. */
    struct stat status;
    OWNED_FD from = beneath_open_parent(stage->fd, original, NULL);
    if (from < 0 || fstatat(from, path_name(original), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return fail(err, ERROR_INVALID_PATH, "it is a hard link, but not to an earlier file");
    if (strcmp(path, original) == 0)
        return true;
    OWNED_FD parent = make_room(stage, path);
    if (parent >= 0 && linkat(from, path_name(original), parent, path_name(path), 0) == 0)
        return true;
    return errno == EMLINK ? fail(err, ERROR_TOO_LARGE, "its file has too many hard links")
                           : explain(path, err);
}

int stage_add_file(struct stage *stage, const char *path, bool executable, struct error *err)
{
    OWNED_FD parent = make_room(stage, path);
    int fd = parent < 0 ? -1
                        : openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 executable ? 0755 : 0644);
    if (fd < 0)
        explain(path, err);
    return fd;
}

struct merge {
    struct buffer path;
    bool moves;  /* Or it only looks for what is in the way. */
    int folders; /* That it has moved entries into. */
    struct error *err;
};

static bool merge_folder(struct merge *merge, int from_fd, const char *name, int to_fd);

/* The path in hand is the entry's. */
static bool merge_entry(struct merge *merge, int from_fd, const char *name, int to_fd)
{
    struct stat ours, theirs;
    bool exists = fstatat(to_fd, name, &theirs, AT_SYMLINK_NOFOLLOW) == 0;
    if ((!exists && errno != ENOENT) || fstatat(from_fd, name, &ours, AT_SYMLINK_NOFOLLOW) < 0)
        return beneath_explain(merge->path.data, merge->err);

    if (exists && S_ISDIR(ours.st_mode)) {
        errno = ELOOP;
        OWNED_FD folder = S_ISLNK(theirs.st_mode) ? -1 : beneath_open(to_fd, name, O_DIRECTORY);
        if (folder < 0)
            return beneath_explain(merge->path.data, merge->err);
        buffer_puts(&merge->path, "/");
        return merge_folder(merge, from_fd, name, folder);
    }
    errno = EISDIR;
    if (exists && S_ISDIR(theirs.st_mode))
        return beneath_explain(merge->path.data, merge->err);
    return !merge->moves || renameat(from_fd, name, to_fd, name) == 0 ||
           beneath_explain(merge->path.data, merge->err);
}

static bool merge_folder(struct merge *merge, int from_fd, const char *name, int to_fd)
{
    OWNED_DIR dir = dir_open(from_fd, name);
    if (dir == NULL)
        return fail_errno(merge->err, "cannot read an unpacked folder");
    size_t length = merge->path.length;
    for (struct dirent *entry; (entry = dir_next(dir)) != NULL;) {
        buffer_truncate(&merge->path, length);
        buffer_puts(&merge->path, entry->d_name);
        if (!merge_entry(merge, dirfd(dir), entry->d_name, to_fd))
            return false;
    }
    return !merge->moves || ++merge->folders > SYNC_MAX_SINGLY || sync_one(to_fd, merge->err);
}

static bool merge_all(const struct stage *stage, int home_fd, bool moves, struct error *err)
{
    struct merge merge = { .moves = moves, .err = err };
    bool ok = merge_folder(&merge, stage->fd, ".", home_fd);
    buffer_drop(&merge.path);
    return ok && (merge.folders <= SYNC_MAX_SINGLY || sync_file_system(home_fd, err));
}

bool stage_commit(struct stage *stage, const char *session, struct error *err)
{
    OWNED_FD home = workspace_open_folder(session, "", err);
    if (home < 0 || !merge_all(stage, home, false, err) || !sync_tree(stage->fd, err))
        return false;
    if (!merge_all(stage, home, true, err))
        return fail_within(err, "only part of the archive is in place");
    return sync_way_to(session, "", err);
}

void stage_discard(struct stage *stage)
{
    fd_drop(&stage->fd);
    if (stage->path[0] != '\0')
        tree_remove(AT_FDCWD, stage->path);
}
