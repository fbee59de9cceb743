#include "server/packages/site.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/utf8.h"
#include "server/limits/disk_floor.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/sync.h"
#include "server/workspace/workspace.h"

/* Beneath a session's folder. The kernel's packages/ knows the first three by other paths. */
#define SITE "packages/site"
#define SHOWN "packages/before"
#define STAGED "tmp/staged"
#define NEXT "next"

#define SIZE_FILE ".size"
#define REPLACED_FILE ".replaced"

enum { MAX_DEPTH = 64 };

struct linking {
    struct tree_size size;
    struct error *err;
};

static bool explain(struct error *err)
{
    return disk_floor_explain("cannot keep installed packages", err);
}

static char *path_of(const char *session, const char *part)
{
    return xasprintf(STATE_SESSIONS "/%s/%s", session, part);
}

static int open_part(const char *session, const char *part)
{
    OWNED_STRING path = path_of(session, part);
    return beneath_open(AT_FDCWD, path, O_DIRECTORY);
}

static int make_folder(int parent, const char *name)
{
    return mkdirat(parent, name, 0755) < 0 && errno != EEXIST
               ? -1
               : beneath_open(parent, name, O_DIRECTORY);
}

static int make_part(const char *session, const char *part)
{
    OWNED_STRING path = path_of(session, part);
    return make_folder(AT_FDCWD, path);
}

/* Keeps a swap and a fork apart, until it is closed. No sandbox can reach this folder. */
static int lock_session(const char *session)
{
    OWNED_FD own = open_part(session, ".");
    return own >= 0 && flock(own, LOCK_EX) == 0 ? fd_take(&own) : -1;
}

bool site_prepare(const char *session, struct error *err)
{
    OWNED_STRING path = path_of(session, "packages");
    return mkdir(path, 0700) == 0 || errno == EEXIST || explain(err);
}

struct tree_size site_measure(const char *session)
{
    OWNED_STRING path = path_of(session, SITE "/" SIZE_FILE);
    char text[64];
    char *rest;
    if (!file_read(AT_FDCWD, path, text, sizeof text))
        return (struct tree_size){ 0 };
    int64_t bytes = strtoll(text, &rest, 10);
    return (struct tree_size){ bytes, strtoll(rest, NULL, 10) };
}

char *site_replaced(const char *session)
{
    OWNED_STRING path = path_of(session, SITE "/" REPLACED_FILE);
    char text[200];
    if (!file_read(AT_FDCWD, path, text, sizeof text))
        return NULL;
    return xstrdup(utf8_valid(slice_of(text)) ? text : "");
}

/* Linking */

static bool link_contents(struct linking *linking, int from, int to, int mask, int depth);

/* One that would be empty is left out, or Python would take it for a namespace package. */
static bool link_folder(struct linking *linking, int from, int to, int mask, const char *name,
                        int depth)
{
    if (depth == MAX_DEPTH)
        return fail(linking->err, ERROR_DISK_LIMIT, "a package has folders more than %d deep",
                    MAX_DEPTH);
    OWNED_FD inner_from = beneath_open(from, name, O_DIRECTORY);
    OWNED_FD inner_to = make_folder(to, name);
    if (inner_from < 0 || inner_to < 0)
        return explain(linking->err);
    OWNED_FD inner_mask = mask >= 0 ? beneath_open(mask, name, O_DIRECTORY) : -1;
    if (!link_contents(linking, inner_from, inner_to, inner_mask, depth + 1))
        return false;
    (void)unlinkat(to, name, AT_REMOVEDIR);
    return true;
}

/* Only files and folders, and none whose place is taken in `mask`, which may be -1. */
static bool link_contents(struct linking *linking, int from, int to, int mask, int depth)
{
    OWNED_DIR dir = dir_open(from, ".");
    if (dir == NULL)
        return explain(linking->err);
    for (struct dirent *entry; errno = 0, (entry = dir_next(dir)) != NULL;) {
        const char *name = entry->d_name;
        struct stat status, over;
        if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return explain(linking->err);
        bool masked = mask >= 0 && fstatat(mask, name, &over, AT_SYMLINK_NOFOLLOW) == 0;
        if (S_ISDIR(status.st_mode) && (!masked || S_ISDIR(over.st_mode))) {
            if (!link_folder(linking, from, to, mask, name, depth))
                return false;
        } else if (masked || !S_ISREG(status.st_mode)) {
            continue;
        } else if (linkat(from, name, to, name, 0) < 0) {
            return explain(linking->err);
        }
        if (!masked) {
            linking->size.bytes += status.st_blocks * S_BLKSIZE;
            linking->size.entries++;
        }
    }
    return errno == 0 || explain(linking->err);
}

static bool pass_on(const char *from, const char *to, const char *part, struct error *err)
{
    OWNED_FD lock = lock_session(from);
    OWNED_FD site = lock >= 0 ? open_part(from, SITE) : -1;
    if (site < 0)
        return errno == ENOENT || explain(err);
    if (!site_prepare(to, err))
        return false;
    OWNED_FD copy = make_part(to, part);
    return copy < 0 ? explain(err)
                    : link_contents(&(struct linking){ .err = err }, site, copy, -1, 0);
}

bool site_share(const char *from, const char *to, struct error *err)
{
    return pass_on(from, to, SITE, err);
}

bool site_show(const char *session, const char *installer, struct error *err)
{
    return pass_on(session, installer, SHOWN, err);
}

/* Updating */

static bool check_room(struct tree_size size, struct tree_size before, struct tree_size room,
                       struct error *err)
{
    if (size.entries - before.entries > MAX(room.entries, 0))
        return fail(err, ERROR_DISK_LIMIT, "the packages have %" PRId64 " files, which is too many",
                    size.entries - before.entries);
    return size.bytes - before.bytes <= MAX(room.bytes, 0) ||
           fail(err, ERROR_DISK_LIMIT, "the packages need %.1f MiB, and %.1f are free",
                (double)(size.bytes - before.bytes) / MIB, (double)MAX(room.bytes, 0) / MIB);
}

/* Whatever has that name is the installer's word, or a link to the old one. */
static bool write_size(int folder, struct tree_size size)
{
    if (!tree_remove(folder, SIZE_FILE))
        return false;
    OWNED_FD fd = openat(folder, SIZE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    return fd >= 0 && dprintf(fd, "%" PRId64 " %" PRId64 "\n", size.bytes, size.entries) > 0;
}

/* The old folder ends up with the installer's files, and is removed with them. */
static bool swap(const char *session, const char *installer, struct error *err)
{
    OWNED_STRING next = path_of(installer, NEXT);
    OWNED_STRING site = path_of(session, SITE);
    OWNED_FD lock = lock_session(session);
    OWNED_FD parent = lock >= 0 ? open_part(session, "packages") : -1;
    if (parent < 0 || (renameat2(AT_FDCWD, next, AT_FDCWD, site, RENAME_EXCHANGE) < 0 &&
                       (errno != ENOENT || rename(next, site) < 0)))
        return explain(err);

    /* It is in use from now on, so this is too late to call it a failure. */
    (void)fsync(parent);
    (void)fsync(lock);
    return true;
}

bool site_update(const char *session, const char *installer, struct tree_size room,
                 struct error *err)
{
    OWNED_FD staged = open_part(installer, STAGED);
    if (staged < 0)
        return errno == ENOENT || explain(err);
    OWNED_FD before = open_part(session, SITE);
    if (before < 0 && errno != ENOENT)
        return explain(err);
    OWNED_FD next = make_part(installer, NEXT);
    if (next < 0)
        return explain(err);

    struct linking linking = { .err = err };
    return (before < 0 || link_contents(&linking, before, next, staged, 0)) &&
           link_contents(&linking, staged, next, -1, 0) &&
           check_room(linking.size, site_measure(session), room, err) &&
           (write_size(next, linking.size) || explain(err)) && sync_tree(next, err) &&
           site_prepare(session, err) && swap(session, installer, err);
}
