/* A session's files, copied for a fork. The original may be changing; the copy is ours alone. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/limits/disk_floor.h"
#include "server/store/state.h"
#include "server/workspace/attributes.h"
#include "server/workspace/beneath.h"
#include "server/workspace/stage.h"
#include "server/workspace/workspace.h"

struct copy {
    struct tree_size used, most;
    struct stage shared; /* A further link to the copy of each file that has several. */
    struct error *err;
};

/* One name in a folder, on both sides. */
struct entry {
    int from_folder, to_folder;
    const char *name;
    struct stat status;
    int fd; /* Of the original, if it is a file or a folder. */
};

static bool explain(struct copy *copy)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return fail(copy->err, ERROR_SERVER_FULL,
                    "the server's disk is too full for a copy of the files; delete sessions or "
                    "files, or try again later");
    return fail_errno(copy->err, "cannot copy a session's files");
}

static bool charge(struct copy *copy, int64_t bytes, int64_t entries)
{
    copy->used.bytes += bytes;
    copy->used.entries += entries;
    return (copy->used.bytes <= copy->most.bytes && copy->used.entries <= copy->most.entries) ||
           fail(copy->err, ERROR_DISK_LIMIT,
                "the files to copy are more than the new session may hold, which is %jd MiB "
                "(`limits.disk_mb`) in %jd files (max_files); delete some, or raise the limit",
                (intmax_t)(copy->most.bytes / (int64_t)MIB), (intmax_t)copy->most.entries);
}

/* Stops early if the original has been cut short. Failure leaves errno set. */
static bool copy_range(int from, int to, off_t offset, off_t end)
{
    ssize_t count = lseek(to, offset, SEEK_SET) < 0 ? -1 : 1;
    while (count > 0 && offset < end) {
        count = copy_file_range(from, &offset, to, NULL, (size_t)(end - offset), 0);
        if (count < 0)
            count = sendfile(to, from, &offset, (size_t)(end - offset));
    }
    return count >= 0;
}

/* As far as its size was at first. Holes that have been filled since are charged for here. */
static bool copy_data(struct copy *copy, const struct entry *entry, int to)
{
    off_t size = entry->status.st_size;
    int64_t paid = entry->status.st_blocks * S_BLKSIZE;
    if (!disk_floor_check(to, paid, copy->err))
        return false;
    if (ftruncate(to, size) < 0)
        return explain(copy);
    for (off_t end = 0; end < size;) {
        off_t start = lseek(entry->fd, end, SEEK_DATA);
        if (start < 0 || (end = lseek(entry->fd, start, SEEK_HOLE)) < 0)
            return errno == ENXIO || explain(copy);
        end = MIN(MAX(end, start + 1), size);
        int64_t length = MAX(end - start, 0);
        if (!charge(copy, MAX(length - paid, 0), 0))
            return false;
        paid = MAX(paid - length, 0);
        if (!copy_range(entry->fd, to, start, end))
            return explain(copy);
    }
    return true;
}

static bool copy_file(struct copy *copy, const struct entry *entry)
{
    OWNED_FD to =
        openat(entry->to_folder, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return explain(copy);
    attributes_copy(entry->fd, to);
    return ioctl(to, FICLONE, entry->fd) == 0 || copy_data(copy, entry, to);
}

static bool copy_contents(struct copy *copy, int from, int to, int depth);

static bool copy_folder(struct copy *copy, struct entry *entry, int depth)
{
    if (depth > TREE_MAX_DEPTH)
        return fail(copy->err, ERROR_DISK_LIMIT,
                    "folders more than %d deep cannot be copied; delete them", TREE_MAX_DEPTH);
    OWNED_FD to = mkdirat(entry->to_folder, entry->name, 0700) < 0
                      ? -1
                      : beneath_open(entry->to_folder, entry->name, O_DIRECTORY);
    return to < 0 ? explain(copy) : copy_contents(copy, fd_take(&entry->fd), to, depth);
}

static bool copy_attributes(const struct entry *entry)
{
    const struct stat *status = &entry->status;
    return (S_ISLNK(status->st_mode) ||
            fchmodat(entry->to_folder, entry->name, status->st_mode & ALLPERMS, 0) == 0) &&
           utimensat(entry->to_folder, entry->name,
                     (struct timespec[]){ status->st_atim, status->st_mtim },
                     AT_SYMLINK_NOFOLLOW) == 0;
}

/* `target` is a symbolic link's, or NULL. */
static bool create(struct copy *copy, struct entry *entry, const char *target, int depth)
{
    if (!charge(copy, entry->status.st_blocks * S_BLKSIZE, 0))
        return false;
    bool ok;
    if (S_ISREG(entry->status.st_mode))
        ok = copy_file(copy, entry);
    else if (S_ISDIR(entry->status.st_mode))
        ok = copy_folder(copy, entry, depth + 1);
    else if (target != NULL)
        ok = symlinkat(target, entry->to_folder, entry->name) == 0 || explain(copy);
    else
        ok = mkfifoat(entry->to_folder, entry->name, 0600) == 0 || explain(copy);
    return ok && (copy_attributes(entry) || explain(copy));
}

static bool create_or_link(struct copy *copy, struct entry *entry, const char *target, int depth)
{
    /* With the time, because a deleted file's number soon goes to another. */
    const struct stat *status = &entry->status;
    OWNED_STRING key = xasprintf("%ju-%jd.%ld", (uintmax_t)status->st_ino,
                                 (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    if (copy->shared.fd < 0 && !stage_open(&copy->shared, copy->err))
        return false;
    if (linkat(copy->shared.fd, key, entry->to_folder, entry->name, 0) == 0)
        return true;
    if (errno == EMLINK) /* Ours is the one too many. */
        return renameat(copy->shared.fd, key, entry->to_folder, entry->name) == 0 || explain(copy);
    if (errno != ENOENT)
        return explain(copy);
    return create(copy, entry, target, depth) &&
           (linkat(entry->to_folder, entry->name, copy->shared.fd, key, 0) == 0 || explain(copy));
}

static bool copy_entry(struct copy *copy, struct entry *entry, int depth)
{
    /* A folder that is changing can give the same name twice. */
    if (fstatat(entry->to_folder, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    if (!beneath_inspect(entry->from_folder, entry->name, &entry->status, &entry->fd))
        return beneath_vanished() || explain(copy);

    mode_t mode = entry->status.st_mode;
    OWNED_STRING target = S_ISLNK(mode) ? beneath_read_link(entry->from_folder, entry->name) : NULL;
    if (S_ISLNK(mode) && target == NULL)
        return errno == EINVAL || beneath_vanished() || explain(copy);
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
        return true;
    return !S_ISDIR(mode) && entry->status.st_nlink > 1 ? create_or_link(copy, entry, target, depth)
                                                        : create(copy, entry, target, depth);
}

/* Takes `from`. Names that are skipped count too, or a cell could supply them for ever. */
static bool copy_contents(struct copy *copy, int from, int to, int depth)
{
    OWNED_DIR dir = fdopendir(from);
    if (dir == NULL) {
        fd_drop(&from);
        return explain(copy);
    }
    for (struct dirent *found; errno = 0, (found = dir_next(dir)) != NULL;) {
        struct entry entry = { from, to, found->d_name, .fd = -1 };
        bool ok = charge(copy, 0, 1) && copy_entry(copy, &entry, depth);
        fd_drop(&entry.fd);
        if (!ok)
            return false;
    }
    return errno == 0 || explain(copy);
}

static bool copy_part(struct copy *copy, const char *from, const char *to, const char *part)
{
    OWNED_STRING from_path = xasprintf(STATE_SESSIONS "/%s/%s", from, part);
    OWNED_STRING to_path = xasprintf(STATE_SESSIONS "/%s/%s", to, part);
    OWNED_FD to_fd = beneath_open(AT_FDCWD, to_path, O_DIRECTORY);
    int from_fd = to_fd < 0 ? -1 : beneath_open(AT_FDCWD, from_path, O_DIRECTORY);
    return from_fd < 0 ? explain(copy) : copy_contents(copy, from_fd, to_fd, 0);
}

bool workspace_copy(const char *from, const char *to, struct tree_size most, struct error *err)
{
    struct copy copy = { .most = most, .shared.fd = -1, .err = err };
    bool ok = workspace_prepare(to, err) && copy_part(&copy, from, to, "home") &&
              copy_part(&copy, from, to, "tmp");
    stage_discard(&copy.shared);
    return ok;
}
