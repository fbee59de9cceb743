/* The door at /files, and downloads. */
#include "server/e2b/files.h"

#include "server/e2b/access.h"
#include "server/e2b/divert.h"
#include "server/e2b/files_signature.h"
#include "server/http/reply.h"
#include "server/routing/download.h"
#include "server/workspace/resolve.h"

static void download_file(struct request *request, struct session *session)
{
    struct error err;
    const char *written = query_get(&request->query, "path");
    if (written == NULL)
        reply_failure(request, ERROR_INVALID_REQUEST, "name the file in the parameter `path`");
    else if (!resolve_clean(written, &request->file_path, &err))
        reply_error(request, &err);
    else
        download_start(request, session, true);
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
    .divert_unread = signature_divert,
    .refuse = refuse,
    .lenient = true,
};
