/* A backup is unpacked and tried out of the way, and only then moved into place. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/backup/backup.h"
#include "server/backup/format.h"
#include "server/backup/reader.h"
#include "server/store/records.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "server/workspace/stage.h"
#include "server/workspace/workspace.h"

static int64_t sessions_found;

static bool check_unused(struct error *err)
{
    struct stat database;
    OWNED_DIR sessions = dir_open(AT_FDCWD, STATE_SESSIONS);
    return (stat(STATE_DATABASE, &database) == 0 && database.st_size == 0 && sessions != NULL &&
            dir_next(sessions) == NULL) ||
           fail(err, ERROR_CONFLICT,
                "the state folder has been used, and a restore replaces nothing. Move it away, or "
                "give a new --state-dir");
}

static bool check_complete(int folder_fd, struct error *err)
{
    struct stat status;
    for (const char *const *name = format_kept; *name != NULL; name++)
        if (strcmp(*name, STATE_ADMIN_KEY) != 0 && fstatat(folder_fd, *name, &status, 0) < 0)
            return fail(err, ERROR_INVALID_REQUEST, "the backup has no %s", *name);
    return true;
}

static bool count_session(const struct record *record, struct error *err)
{
    sessions_found += record->settings != NULL;
    return true;
}

/* As a server would, which refuses a newer format. */
static bool try_store(int folder_fd, struct error *err)
{
    OWNED_FD top = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || fchdir(folder_fd) < 0)
        return fail_errno(err, "cannot enter the unpacked backup");
    bool ok = (store_open(err) && records_load(count_session, err)) ||
              fail_within(err, "the backup cannot be used");
    store_close();
    return fchdir(top) == 0 ? ok : fail_errno(err, "cannot return to the state folder");
}

static bool move_into_place(int folder_fd, struct error *err)
{
    bool ok = syncfs(folder_fd) == 0;
    for (const char *const *name = format_kept; ok && *name != NULL; name++)
        ok = renameat(folder_fd, *name, AT_FDCWD, *name) == 0 || errno == ENOENT;
    return (ok && syncfs(folder_fd) == 0) || fail_errno(err, "cannot put the backup in place");
}

bool backup_restore(int fd, struct backup_summary *summary, struct error *err)
{
    if (!check_unused(err))
        return false;
    incoming_discard_all(); /* What an interrupted restore has left. */

    struct stage stage = { .fd = -1 };
    bool ok = stage_open(&stage, err) && reader_unpack(fd, stage.fd, err) &&
              check_complete(stage.fd, err) && try_store(stage.fd, err) &&
              move_into_place(stage.fd, err);
    stage_discard(&stage);
    summary->sessions = sessions_found;
    return ok;
}
