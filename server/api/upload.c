/* PUT of a file. */
#include "server/api/upload.h"

#include "base/utf8.h"
#include "server/api/rest.h"
#include "server/http/multipart.h"
#include "server/session/transfer.h"

struct upload {
    struct request *request;
    spool_handler *spooled; /* NULL to store the file at the request's path. */
    struct transfer *transfer;
    struct transfer_owner owner;
};

static void on_room(struct transfer_owner *owner)
{
    request_continue(CONTAINER_OF(owner, struct upload, owner)->request);
}

static void on_done(struct transfer_owner *owner, const struct transfer_result *result,
                    const struct error *err)
{
    struct upload *upload = CONTAINER_OF(owner, struct upload, owner);
    struct request *request = upload->request;
    if (err != NULL)
        reply_error(request, err);
    else if (upload->spooled != NULL)
        upload->spooled(request, result->session, result->file, result->size);
    else
        reply_json(
            request, 201,
            json_pack("{s:s, s:I}", "path", request->file_path, "size", (json_int_t)result->size));
    free(upload);
}

static bool on_data(struct request *request, struct slice bytes)
{
    const struct upload *upload = request->context;
    return transfer_add(upload->transfer, bytes);
}

static void on_end(struct request *request)
{
    const struct upload *upload = request->context;
    transfer_end(upload->transfer);
}

static void on_broken_off(struct request *request)
{
    struct upload *upload = request->context;
    transfer_abandon(upload->transfer);
    free(upload);
}

static bool check_upload(const struct request *request, struct error *err)
{
    if (!utf8_valid(slice_of(request->file_path)))
        return fail(err, ERROR_INVALID_PATH,
                    "the path is not UTF-8; encode it as UTF-8 before escaping it");
    return !multipart_is_form(request_header(request, "Content-Type")) ||
           fail(err, ERROR_MEDIA_TYPE,
                "send the file's own bytes as the body, not a form; with curl, use -T FILE");
}

void upload_spool(struct request *request, struct session *session, spool_handler *spooled)
{
    static const struct body_sink sink = { on_data, on_end, on_broken_off };
    const struct transfer_plan plan = { .path = spooled == NULL ? request->file_path : NULL,
                                        .size = request->content_length,
                                        .by = request_actor(request) };
    struct error err;
    struct upload *upload = xcalloc(1, sizeof *upload);
    *upload = (struct upload){ request, spooled, .owner = { on_room, on_done } };
    if (check_upload(request, &err))
        upload->transfer = transfer_begin(session, &plan, &upload->owner, &err);
    if (upload->transfer == NULL) {
        reply_error(request, &err);
        free(upload);
        return;
    }
    request->context = upload;
    request_read_stream(request, &sink);
}

void upload_begin(struct request *request, struct session *session)
{
    upload_spool(request, session, NULL);
}
