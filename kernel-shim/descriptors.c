#include "kernel-shim/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel-shim/channel.h"
#include "sandbox/layers/confine.h"

/* In rising order. Pages that are not used cost nothing. */
static struct detached {
    int fd;
    bool dead;
    int flags;
    off_t offset;
} detached[CONFINE_MAX_DESCRIPTORS];
static size_t detached_count;

/* Takes `with`, and keeps the close-on-exec flag of `fd`. */
static bool replace(int fd, int with)
{
    OWNED_FD replacement = with;
    return replacement >= 0 &&
           dup3(replacement, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;
}

static bool reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return replace(fd, open(path, flags));
}

static bool kill_descriptor(struct detached *entry)
{
    entry->dead = true;
    return replace(entry->fd, socket(AF_UNIX, SOCK_STREAM, 0));
}

/* By trying, which cannot tell whose an flock is. */
static bool seems_locked(pid_t kernel, int fd)
{
    struct flock record = { .l_type = F_WRLCK };
    if (fcntl(fd, F_GETLK, &record) == 0 && record.l_type != F_UNLCK && record.l_pid == kernel)
        return true;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    OWNED_FD other = open(path, O_RDONLY);
    return other >= 0 && flock(other, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

/* Linux shows POSIX locks only in their owner's table, and gVisor shows no locks at all. */
static bool holds_lock(pid_t kernel, int fd)
{
    if (access("/proc/locks", F_OK) < 0)
        return seems_locked(kernel, fd);
    char path[48];
    char info[256];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", kernel, fd);
    return file_read(AT_FDCWD, path, info, sizeof info) && strstr(info, "\nlock:") != NULL;
}

/* /dev/null and its like have no state, and init's pipes are the twin's too. */
static bool is_harmless(int fd, const struct stat *status)
{
    struct stat ours;
    for (int output = STDOUT_FILENO; S_ISFIFO(status->st_mode) && output <= STDERR_FILENO; output++)
        if (fstat(output, &ours) == 0 && ours.st_dev == status->st_dev &&
            ours.st_ino == status->st_ino)
            return true;
    return S_ISCHR(status->st_mode) && !isatty(fd);
}

static bool detach(pid_t kernel, int fd)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (fstat(fd, &status) < 0 || detached_count == LENGTH(detached))
        return false;
    if ((flags & O_PATH) != 0 || is_harmless(fd, &status))
        return true;

    struct detached *entry = &detached[detached_count++];
    *entry = (struct detached){ fd, false, flags, lseek(fd, 0, SEEK_CUR) };
    bool is_file = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    return (is_file && !holds_lock(kernel, fd) && reopen(fd, O_PATH)) || kill_descriptor(entry);
}

bool descriptors_detach(pid_t kernel)
{
    _Alignas(struct dirent64) char batch[2048];
    OWNED_FD table = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    ssize_t length;
    detached_count = 0;
    while ((length = getdents64(table, batch, sizeof batch)) > 0) {
        for (ssize_t at = 0; at < length; at += ((struct dirent64 *)&batch[at])->d_reclen) {
            int fd = (int)strtol(((struct dirent64 *)&batch[at])->d_name, NULL, 10); /* ".": 0 */
            if (fd != table && !channel_uses(fd) && !detach(kernel, fd))
                return false;
        }
    }
    return length == 0;
}

void descriptors_reattach(void)
{
    /* Not O_TMPFILE or O_NOFOLLOW, which say how the file was first found. */
    enum { LASTING = O_ACCMODE | O_APPEND | O_DIRECT | O_NOATIME | O_NONBLOCK | O_SYNC };
    for (struct detached *entry = detached; entry < &detached[detached_count]; entry++)
        if (!entry->dead && (!reopen(entry->fd, entry->flags & LASTING) ||
                             lseek(entry->fd, entry->offset, SEEK_SET) < 0))
            (void)kill_descriptor(entry);
}

int descriptors_next_dead(int first)
{
    for (const struct detached *entry = detached; entry < &detached[detached_count]; entry++)
        if (entry->fd >= first && entry->dead)
            return entry->fd;
    return -1;
}
