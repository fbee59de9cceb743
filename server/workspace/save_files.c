#include "server/workspace/save_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "server/limits/disk_floor.h"
#include "server/store/state.h"
#include "server/workspace/tree.h"

/* A sandbox can replace only the last part of either. */

static char *folder_of(const char *session)
{
    return xasprintf(STATE_SESSIONS "/%s/saves", session);
}

static char *path_of(const char *session, int64_t number)
{
    return number == SAVE_OUTGOING
               ? xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME, session)
               : xasprintf(STATE_SESSIONS "/%s/saves/%" PRId64, session, number);
}

static bool explain(struct error *err)
{
    return disk_floor_explain("cannot keep saved variables", err);
}

static bool sync_folder(const char *session)
{
    OWNED_STRING path = folder_of(session);
    OWNED_FD fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0;
}

/* What a kernel that dies in a save or a restore leaves for the next attempt. */
static void remove_notes(const char *session)
{
    static const char *const names[] = { SAVE_OUTGOING_NAME ".culprits",
                                         ".warmcell-restore.culprits" };
    for (size_t i = 0; i < LENGTH(names); i++) {
        OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/tmp/%s", session, names[i]);
        (void)unlink(path);
    }
}

bool save_files_prepare(const char *session, struct error *err)
{
    OWNED_STRING folder = folder_of(session);
    OWNED_STRING outgoing = path_of(session, SAVE_OUTGOING);
    (void)tree_remove(AT_FDCWD, outgoing);
    remove_notes(session);
    return mkdir(folder, 0700) == 0 || errno == EEXIST || explain(err);
}

/* Not by rename, which would also move a folder, where a process could go on filling it unseen. */
static bool take_outgoing(const char *session, const char *path)
{
    OWNED_STRING outgoing = path_of(session, SAVE_OUTGOING);
    if (link(outgoing, path) < 0)
        return false;
    (void)unlink(outgoing);
    return true;
}

static bool refuse(struct error *err)
{
    return fail(err, ERROR_CONFLICT, "the kernel left something other than its variables");
}

static bool check_and_sync(const char *path, int64_t most_bytes, int64_t *bytes, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
        status.st_size > most_bytes)
        return refuse(err);
    OWNED_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0400) < 0 || fsync(fd) < 0)
        return explain(err);
    *bytes = status.st_blocks * S_BLKSIZE;
    return true;
}

bool save_files_accept(const char *session, int64_t number, int64_t most_bytes, int64_t *bytes,
                       struct error *err)
{
    /* It is looked at only once the sandbox can no longer swap it. */
    OWNED_STRING path = path_of(session, number);
    (void)tree_remove(AT_FDCWD, path);
    if (!take_outgoing(session, path)) {
        if (errno != EPERM)
            return errno == ENOENT ? fail(err, ERROR_CONFLICT, "the kernel wrote nothing")
                                   : explain(err);
        OWNED_STRING folder = path_of(session, SAVE_OUTGOING);
        (void)tree_remove(AT_FDCWD, folder);
        return refuse(err);
    }
    if (check_and_sync(path, most_bytes, bytes, err) && (sync_folder(session) || explain(err)))
        return true;
    (void)tree_remove(AT_FDCWD, path);
    return false;
}

void save_files_set_aside(const char *session, int64_t number)
{
    OWNED_STRING path = path_of(session, number);
    (void)take_outgoing(session, path);
    remove_notes(session);
}

static bool explain_passing(struct error *err)
{
    return errno == ENOENT
               ? fail(err, ERROR_CONFLICT, "the session's variables were reset meanwhile")
               : explain(err);
}

bool save_files_share(const char *from, const char *to, int64_t number, struct error *err)
{
    OWNED_STRING source = path_of(from, number);
    OWNED_STRING target = path_of(to, number);
    return save_files_prepare(to, err) &&
           ((link(source, target) == 0 && sync_folder(to)) || explain_passing(err));
}

/* Where the file system can, this shares the blocks. */
static bool copy_bytes(int from, int to, int64_t left)
{
    ssize_t count = 1;
    for (; left > 0 && count > 0; left -= count) {
        count = copy_file_range(from, NULL, to, NULL, (size_t)left, 0);
        if (count < 0)
            count = sendfile(to, from, NULL, (size_t)left);
    }
    return count >= 0;
}

bool save_files_copy(const char *from, const char *to, int64_t number, int64_t most_bytes,
                     struct error *err)
{
    OWNED_STRING source_path = path_of(from, number);
    OWNED_STRING target_path = path_of(to, number);
    struct stat status;
    OWNED_FD source = open(source_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0 || fstat(source, &status) < 0)
        return explain_passing(err);
    int64_t bytes = MIN(status.st_size, most_bytes);
    if (!disk_floor_check(source, bytes, err) || !save_files_prepare(to, err))
        return false;
    OWNED_FD target = open(target_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    return (target >= 0 && copy_bytes(source, target, bytes) && fsync(target) == 0 &&
            sync_folder(to)) ||
           explain(err);
}

static bool is_listed(const struct save_list *list, int64_t number)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->of[i].number == number)
            return true;
    return false;
}

void save_files_remove(const char *session, int64_t first, int64_t last,
                       const struct save_list *spared)
{
    OWNED_STRING folder = folder_of(session);
    OWNED_DIR dir = dir_open(AT_FDCWD, folder);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;) {
        int64_t number = strtoll(entry->d_name, NULL, 10);
        if (number >= first && number <= last && !is_listed(spared, number))
            (void)tree_remove(dirfd(dir), entry->d_name);
    }
}

void save_files_tidy(const char *session, const struct save_list *spared)
{
    OWNED_STRING outgoing = path_of(session, SAVE_OUTGOING);
    (void)unlink(outgoing);
    remove_notes(session);
    save_files_remove(session, 0, INT64_MAX, spared);
}

int64_t save_files_measure(const char *session, int64_t number)
{
    OWNED_STRING path = path_of(session, number);
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_blocks * S_BLKSIZE : 0;
}
