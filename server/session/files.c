#include "server/session/files.h"

#include "server/session/trail.h"
#include "server/workspace/path.h"

void files_announce(struct session *session, const char *path)
{
    if (!path_is_in_tmp(path))
        events_publish_text(&session->events, EVENT_FILE, path);
}

bool files_have_room(const struct session *session)
{
    struct error unused;
    return disk_check_host(&unused) && disk_check_room(session, 0, &unused);
}

void files_count_folders(struct session *session, int64_t made)
{
    for (; made > 0; made--)
        disk_unreserve(session, 0, true);
}

void files_settle(struct session *session, struct waiter *waiter)
{
    struct error unused;
    session->disk.exact = false;
    if (disk_check_session(session, &unused))
        waiter->done(waiter, NULL);
    else
        disk_count(session, waiter);
}

void files_note_removal(struct session *session, const char *by, const char *path)
{
    trail_file(session, by, "file.delete", path, -1);
    files_announce(session, path);
}
