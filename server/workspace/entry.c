#include "server/workspace/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "server/workspace/attributes.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"
#include "server/workspace/resolve.h"
#include "server/workspace/sync.h"
#include "server/workspace/workspace.h"

/* Failure leaves errno set. */
static bool inspect(const char *session, const char *path, struct stat *status,
                    struct buffer *attributes)
{
    OWNED_FD parent = workspace_open_parent(session, path, NULL);
    OWNED_FD fd = -1;
    if (parent < 0 ||
        !beneath_inspect(parent, path_is_tree(path) ? "." : path_name(path), status, &fd))
        return false;
    if (fd >= 0 && attributes != NULL)
        attributes_read(fd, attributes);
    return true;
}

static bool explain_missing(const char *path, struct error *err)
{
    if (beneath_vanished())
        errno = ENOENT;
    return beneath_explain(path, err);
}

static void read_target(const char *session, const char *path, struct entry_facts *facts)
{
    struct error unused;
    struct stat status;
    OWNED_STRING clean = resolve_absolute(path);
    OWNED_STRING target = NULL;
    if (resolve_links(session, clean, FOLLOW_LAST_LINK, &target, &unused) &&
        inspect(session, target, &status, &facts->attributes)) {
        facts->target = resolve_absolute(target);
        facts->target_mode = status.st_mode;
    } else {
        facts->target = workspace_read_link(session, path);
    }
}

bool entry_read(const char *session, const char *path, struct entry_facts *facts, struct error *err)
{
    if (!inspect(session, path, &facts->status, &facts->attributes))
        return explain_missing(path, err);
    if (S_ISLNK(facts->status.st_mode))
        read_target(session, path, facts);
    return true;
}

void entry_drop(struct entry_facts *facts)
{
    buffer_drop(&facts->attributes);
    free(facts->target);
}

static int make_parent(const char *session, const char *path, int64_t *made, struct error *err)
{
    int parent = workspace_open_parent(session, path, made);
    if (parent < 0 && errno == ENOENT && made == NULL)
        error_set(err, ERROR_DISK_LIMIT,
                  "there is no room for a new folder (`limits.disk_mb`, max_files or "
                  "min_free_disk_mb); delete some files");
    else if (parent < 0)
        beneath_explain(path, err);
    return parent;
}

bool entry_make_folder(const char *session, const char *path, int64_t *made, struct error *err)
{
    OWNED_STRING inside = xasprintf("%s/", path);
    OWNED_FD folder = make_parent(session, inside, made, err);
    return folder >= 0 && sync_way_to(session, inside, err);
}

static bool explain_move(const char *from, const char *to, struct error *err)
{
    if (errno == ENOTEMPTY || errno == EEXIST)
        return fail(err, ERROR_CONFLICT, "\"%.300s\" is a folder that is not empty", to);
    return errno == ENOENT ? beneath_explain(from, err) : beneath_explain(to, err);
}

bool entry_move(const char *session, const char *from, const char *to, int64_t *made,
                struct error *err)
{
    if (path_is_tree(from) || path_is_tree(to))
        return fail(err, ERROR_INVALID_PATH,
                    "the workspace and " PATH_TMP " cannot be moved or replaced; name something in "
                    "them");

    /* These first, so that a move which cannot work makes no folders. */
    struct stat status;
    if (!inspect(session, from, &status, NULL))
        return explain_missing(from, err);
    if (path_lies_in(to, from) && strcmp(to, from) != 0)
        return fail(err, ERROR_INVALID_PATH, "\"%.300s\" cannot be moved into itself", from);

    OWNED_FD old_parent = workspace_open_parent(session, from, NULL);
    if (old_parent < 0)
        return explain_missing(from, err);
    OWNED_FD new_parent = make_parent(session, to, made, err);
    if (new_parent < 0)
        return false;
    if (renameat(old_parent, path_name(from), new_parent, path_name(to)) < 0)
        return explain_move(from, to, err);
    return sync_way_to(session, to, err) && sync_way_to(session, from, err);
}
