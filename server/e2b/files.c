/* The door at /files, and downloads. */
#include "server/e2b/files.h"

#include "server/e2b/access.h"
#include "server/e2b/files_signature.h"
#include "server/workspace/path.h"
#include "server/workspace/resolve.h"
#include "server/workspace/workspace.h"

struct download {
    struct job job;
    struct request *request;
    struct session *session;
    char *path; /* Where the request's leads. */
    int fd;
    struct stat status;
    struct error error;
};

static void open_file(struct job *job)
{
    struct download *download = CONTAINER_OF(job, struct download, job);
    const char *session = download->session->id;
    if (resolve_links(session, download->request->file_path, FOLLOW_LAST_LINK, &download->path,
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

static void download_file(struct request *request, struct session *session)
{
    struct error err;
    const char *written = query_get(&request->query, "path");
    if (written == NULL) {
        reply_failure(request, ERROR_INVALID_REQUEST, "name the file in the parameter `path`");
    } else if (!resolve_clean(written, &request->file_path, &err)) {
        reply_error(request, &err);
    } else {
        struct download *download = request->context = xcalloc(1, sizeof *download);
        *download =
            (struct download){ .request = request, .session = session_hold(session), .fd = -1 };
        request->finished = on_finished;
        work_submit(LANE_FILES, &download->job, open_file, on_opened);
    }
}

static bool admit(struct request *request, struct error *err)
{
    return query_get(&request->query, "signature") != NULL ? signature_admit(request, err)
                                                           : access_admit(request, err);
}

static void refuse(struct request *request, const struct error *err, unsigned status,
                   const char *code)
{
    if (err->kind == ERROR_DISK_LIMIT || err->kind == ERROR_SERVER_FULL)
        status = 507;
    else if (err->kind == ERROR_CONFLICT)
        status = 400;
    access_refuse(request, err, status, code);
}

static const struct route routes[] = {
    { "GET", "/files", download_file, ACCESS_SESSION, BODY_NONE, NULL },
    { "POST", "/files", upload_files, ACCESS_SESSION, BODY_STREAM, NULL },
    { 0 },
};

const struct door e2b_files_door = {
    .routes = routes,
    .admit = admit,
    .find = access_find,
    .refuse = refuse,
    .lenient = true,
};
