/*
 * The order is what makes a running server's backup whole. Each session's record is noted while its
 * saves are held open, and then its files are written. The main database comes last, so it knows of
 * every session that ended, and every key that was revoked, while that went on.
 */
#include "server/backup/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hex.h"
#include "base/log.h"
#include "server/backup/writer.h"
#include "server/limits/disk_floor.h"
#include "server/limits/limits.h"
#include "server/store/records.h"
#include "server/store/snapshot.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/save_files.h"
#include "server/workspace/stage.h"

static bool add_manifest(struct writer *writer)
{
    OWNED_JSON manifest = json_pack("{s:i, s:s, s:o}", "format", BACKUP_FORMAT, "version",
                                    WARMCELL_VERSION, "created_at", fields_time(clock_wall_ms()));
    OWNED_STRING text = json_dumps(manifest, 0);
    return writer_add_text(writer, BACKUP_MANIFEST, text);
}

/* By way of a copy in the state folder. */
static bool add_database(struct writer *writer, const char *name)
{
    struct error *err = writer->err;
    struct stage stage = { .fd = -1 };
    struct stat status;
    if (stat(name, &status) < 0)
        return fail_errno(err, "cannot read %s", name);
    bool ok = stage_open(&stage, err);
    OWNED_STRING path = xasprintf("%s/%s", stage.path, name);
    OWNED_FD copy = ok ? open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    ok = ok && (copy >= 0 || fail_errno(err, "cannot create %s", path)) &&
         (disk_floor_check(copy, status.st_size, err) ||
          fail_within(err, "there is no room for a copy of %s", name)) &&
         snapshot_take(name, path, err);
    stage_discard(&stage);
    return ok && writer_add_open(writer, name, copy);
}

/* Saves */

/* With room for one that is about to be replaced, or to be removed, beside each kernel's. */
struct held_saves {
    size_t count;
    int fds[4 * KERNELS_MAX];
    char names[4 * KERNELS_MAX][24];
};

static void held_saves_drop(struct held_saves *held)
{
    fd_drop_all(held->fds, held->count);
    held->count = 0;
}

static bool hold_saves(struct held_saves *held, int session_fd)
{
    OWNED_DIR dir = dir_open(session_fd, "saves");
    if (dir == NULL)
        return errno == ENOENT;
    for (struct dirent *entry; (entry = dir_next(dir)) != NULL;) {
        struct stat status;
        OWNED_FD fd = -1;
        if (!beneath_inspect(dirfd(dir), entry->d_name, &status, &fd) && !beneath_vanished())
            return false;
        if (fd < 0 || !S_ISREG(status.st_mode))
            continue;
        errno = EMFILE;
        if (held->count == LENGTH(held->fds))
            return false;
        snprintf(held->names[held->count], sizeof held->names[0], "%s", entry->d_name);
        held->fds[held->count++] = fd_take(&fd);
    }
    return true;
}

/* A save is removed only once the record has stopped naming it. */
static bool note_with_saves(const char *id, int session_fd, struct held_saves *held,
                            struct error *err)
{
    enum { ATTEMPTS = 1000 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        held_saves_drop(held);
        if (!snapshot_note_session(id, err))
            return false;
        if (!hold_saves(held, session_fd))
            return fail_errno(err, "cannot read the saves of the session %s", id);
        if (snapshot_note_holds(id))
            return true;
    }
    return fail(err, ERROR_INTERNAL, "the session %s keeps changing; try again", id);
}

static bool add_saves(struct writer *writer, const char *id, int session_fd)
{
    __attribute__((cleanup(held_saves_drop))) struct held_saves held = { 0 };
    bool ok = note_with_saves(id, session_fd, &held, writer->err);
    for (size_t i = 0; ok && i < held.count; i++) {
        OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/saves/%s", id, held.names[i]);
        ok = writer_add_open(writer, path, held.fds[i]);
    }
    return ok;
}

/* Sessions */

static bool add_part(struct writer *writer, const char *id, int session_fd, const char *part)
{
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/%s", id, part);
    return writer_add_tree(writer, session_fd, path);
}

/* The lock is the one that an install takes to swap them. */
static bool add_packages(struct writer *writer, const char *id, int session_fd)
{
    if (flock(session_fd, LOCK_SH) < 0)
        return fail_errno(writer->err, "cannot lock the session %s", id);
    bool ok = add_part(writer, id, session_fd, "packages");
    flock(session_fd, LOCK_UN);
    return ok;
}

static bool add_session(struct writer *writer, const char *id, struct backup_summary *summary)
{
    /* Even if it has gone: a folder without a record has the next start remove its history. */
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s", id);
    OWNED_FD fd = beneath_open(AT_FDCWD, path, O_DIRECTORY);
    if (fd < 0 && errno != ENOENT)
        return fail_errno(writer->err, "cannot read %s", path);
    if (!writer_add_folder(writer, path))
        return false;
    if (fd < 0)
        return true;

    /* The quota is only monitored, so a session may be somewhat over it. */
    writer_begin_session(
        writer, (struct tree_size){ 2 * mb_to_bytes(limits.max_disk_mb), 2 * limits.max_files });
    OWNED_STRING saves = xasprintf("%s/saves", path);
    bool ok = writer_add_folder(writer, saves) && add_saves(writer, id, fd) &&
              add_part(writer, id, fd, "document") && add_packages(writer, id, fd) &&
              add_part(writer, id, fd, "home") && add_part(writer, id, fd, "tmp");
    summary->cut_short += writer->cut_short;
    if (ok && writer->cut_short)
        log_line("session %s: some of its files are left out. They are more than twice max_disk_mb "
                 "or max_files, or lie more than %d folders deep",
                 id, TREE_MAX_DEPTH);
    return ok;
}

static bool list_sessions(json_t *ids, struct error *err)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, STATE_SESSIONS);
    for (struct dirent *entry; dir != NULL && (errno = 0, entry = dir_next(dir)) != NULL;)
        if (hex_is_id(entry->d_name, RECORD_ID_DIGITS))
            json_array_append_new(ids, json_string(entry->d_name));
    return errno == 0 || fail_errno(err, "cannot read " STATE_SESSIONS " in the state folder");
}

static bool add_everything(struct writer *writer, struct backup_summary *summary)
{
    OWNED_JSON ids = json_array();
    bool ok = add_manifest(writer) && list_sessions(ids, writer->err) &&
              add_database(writer, STATE_HISTORY) && writer_add_folder(writer, STATE_SESSIONS);
    for (size_t i = 0; ok && i < json_array_size(ids); i++)
        ok = add_session(writer, json_string_value(json_array_get(ids, i)), summary);
    return ok && writer_add_tree(writer, AT_FDCWD, STATE_ADMIN_KEY) &&
           add_database(writer, STATE_AUDIT) && add_database(writer, STATE_DATABASE);
}

bool backup_write(int fd, struct backup_summary *summary, struct error *err)
{
    struct writer writer;
    bool ok = writer_start(&writer, fd, err) && snapshot_open(err) &&
              add_everything(&writer, summary) && writer_finish(&writer);
    if (ok)
        snapshot_count(&summary->sessions, &summary->live);
    snapshot_close();
    writer_drop(&writer);
    return ok;
}
