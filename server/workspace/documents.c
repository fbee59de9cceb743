#include "server/workspace/documents.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hex.h"
#include "server/limits/disk_floor.h"
#include "server/store/state.h"
#include "server/workspace/sync.h"
#include "server/workspace/workspace.h"

/* Held from the look at a version to the rename, so that one of two writers loses. */
static pthread_mutex_t replacing = PTHREAD_MUTEX_INITIALIZER;

static char *path_of(const char *session)
{
    return xasprintf(STATE_SESSIONS "/%s/document", session);
}

static bool explain(struct error *err)
{
    return disk_floor_explain("cannot reach a session's document", err);
}

bool documents_open(const char *session, struct document *out, struct error *err)
{
    OWNED_STRING path = path_of(session);
    OWNED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    *out = (struct document){ .fd = -1, .first = DOCUMENT_VERSION_DIGITS };
    if (fd < 0)
        return errno == ENOENT || explain(err);
    if (fstat(fd, &status) < 0 || !fd_read_all(fd, out->version, DOCUMENT_VERSION_DIGITS))
        return explain(err);
    out->length = status.st_size - out->first;
    out->fd = fd_take(&fd);
    return true;
}

static bool write_draft(struct incoming *draft, const struct document_change *change,
                        struct error *err)
{
    return incoming_write(draft, change->version, DOCUMENT_VERSION_DIGITS, err) &&
           disk_floor_check(draft->fd, (int64_t)change->bytes.length, err) &&
           incoming_write(draft, change->bytes.data, change->bytes.length, err) &&
           (fsync(draft->fd) == 0 || explain(err));
}

static bool replace(const char *session, const char *draft, const char *version, struct error *err)
{
    OWNED_STRING path = path_of(session);
    struct document old;
    pthread_mutex_lock(&replacing);
    bool ok = documents_open(session, &old, err) &&
              (strcmp(old.version, version) == 0 ||
               fail(err, ERROR_PRECONDITION,
                    "the document has just been changed; read it again, and merge")) &&
              (rename(draft, path) == 0 || explain(err));
    pthread_mutex_unlock(&replacing);
    fd_drop(&old.fd); /* This frees its blocks, which can be slow. */
    return ok;
}

bool documents_write(const char *session, struct document_change *change, struct error *err)
{
    OWNED_STRING folder = xasprintf(STATE_SESSIONS "/%s", session);
    struct incoming draft = { .fd = -1 };
    random_hex(change->version, DOCUMENT_VERSION_DIGITS);
    bool ok = write_draft(&draft, change, err) &&
              replace(session, draft.path, change->replaces, err) && sync_folder(folder, err) &&
              sync_folder(STATE_SESSIONS, err);
    incoming_discard(&draft);
    return ok;
}

bool documents_share(const char *from, const char *to, struct error *err)
{
    OWNED_STRING source = path_of(from);
    OWNED_STRING target = path_of(to);

    /* A link to a file that is being replaced would fail, as if there were none. */
    pthread_mutex_lock(&replacing);
    bool ok = link(source, target) == 0 || errno == ENOENT || explain(err);
    pthread_mutex_unlock(&replacing);
    return ok;
}
