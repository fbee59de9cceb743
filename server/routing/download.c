#include "server/routing/download.h"

#include "server/http/reply.h"
#include "server/workspace/path.h"
#include "server/workspace/resolve.h"
#include "server/workspace/workspace.h"

struct download {
    struct job job;
    struct request *request;
    struct session *session;
    char *path; /* Where the request's leads. NULL until its links have been followed. */
    int fd;
    struct stat status;
    struct error error;
};

static void open_file(struct job *job)
{
    struct download *download = CONTAINER_OF(job, struct download, job);
    const char *session = download->session->id;
    if (download->path != NULL ||
        resolve_links(session, download->request->file_path, FOLLOW_LAST_LINK, &download->path,
                      &download->error))
        download->fd =
            workspace_open_file(session, download->path, &download->status, &download->error);
}

static void on_opened(struct job *job)
{
    struct download *download = CONTAINER_OF(job, struct download, job);
    const char *path = download->request->file_path;
    if (download->fd < 0) {
        reply_error(download->request, &download->error);
        return;
    }
    trail_file(download->session, request_actor(download->request), "file.download", download->path,
               download->status.st_size);
    reply_file(download->request, download->fd, &download->status, path_name(path),
               path_mime_type(path));
}

static void on_finished(struct request *request)
{
    struct download *download = request->context;
    session_release(download->session);
    free(download->path);
    free(download);
}

void download_start(struct request *request, struct session *session, bool follows_links)
{
    struct download *download = request->context = xcalloc(1, sizeof *download);
    *download = (struct download){ .request = request,
                                   .session = session_hold(session),
                                   .path = follows_links ? NULL : xstrdup(request->file_path),
                                   .fd = -1 };
    request->finished = on_finished;
    work_submit(LANE_FILES, &download->job, open_file, on_opened);
}
