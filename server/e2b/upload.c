/*
 * POST /files. The body is one file or a form of many, perhaps in gzip. Each file is a transfer of
 * its own, and the next begins when the last is in place, so a failure keeps those before it.
 */
#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "base/utf8.h"
#include "server/e2b/files.h"
#include "server/e2b/files_entry.h"
#include "server/e2b/upload_metadata.h"
#include "server/http/gunzip.h"
#include "server/http/multipart.h"
#include "server/http/reply.h"
#include "server/limits/limits.h"
#include "server/session/transfer.h"
#include "server/workspace/resolve.h"

/* How much may wait at each stage. The small one is also the most that is passed on at once. */
#define LARGE_STAGE_BYTES (256 * KIB)
#define SMALL_STAGE_BYTES (MULTIPART_MAX_FRAMING_BYTES + 1)

/* Of a form's fields that are not files, which count against no quota. */
#define MAX_IGNORED_BYTES MIB

/* Of a refused body. The SDKs read no reply until they have sent it all, so would not learn why. */
#define MAX_UNWANTED_BYTES (4096 * MIB)

struct upload {
    struct request *request;
    struct session *session;
    struct buffer attributes, reply;
    size_t stage_bytes;
    struct charge charge;
    struct timer soon;
    bool body_ended, failed;
    struct error error;
    size_t unwanted_bytes;

    struct gunzip *gunzip; /* Or NULL. */
    struct buffer plain;
    bool is_form;
    struct multipart form;
    size_t piece_bytes; /* At the start of `plain`, that are for the transfer. */
    size_t ignored_bytes;

    struct transfer *transfer; /* Or NULL. */
    struct transfer_owner owner;
    char *path;
    bool waiting; /* For the transfer to have room, or to be done. */
    int64_t files;
};

static void advance(struct timer *timer);

static void advance_soon(struct upload *upload)
{
    timer_start(&upload->soon, 0, advance);
}

/* One file */

static void on_room(struct transfer_owner *owner)
{
    struct upload *upload = CONTAINER_OF(owner, struct upload, owner);
    upload->waiting = false;
    advance_soon(upload);
}

static void on_stored(struct transfer_owner *owner, const struct transfer_result *result,
                      const struct error *err)
{
    struct upload *upload = CONTAINER_OF(owner, struct upload, owner);
    upload->transfer = NULL;
    if (err != NULL) {
        upload->failed = true;
        upload->error = *err;
    } else {
        buffer_printf(&upload->reply, "%s{\"type\":\"file\"", upload->files++ > 0 ? "," : "[");
        files_put_names(&upload->reply, upload->path);
        files_put_metadata(&upload->reply, buffer_slice(&upload->attributes));
        buffer_puts(&upload->reply, "}");
    }
    on_room(owner);
}

static bool begin_file(struct upload *upload, const char *written, int64_t size, struct error *err)
{
    free(string_take(&upload->path));
    if (written == NULL || written[0] == '\0')
        return fail(err, ERROR_INVALID_REQUEST,
                    "name the file in the parameter `path`, or as its part's `filename`");
    if (!utf8_valid(slice_of(written)))
        return fail(err, ERROR_INVALID_PATH, "the path is not UTF-8");
    if (upload->files == limits.max_archive_entries)
        return fail(err, ERROR_TOO_LARGE,
                    "the form has more than %" PRId64 " files (max_archive_entries)",
                    limits.max_archive_entries);
    if (!resolve_clean(written, &upload->path, err) ||
        !budget_hold(&upload->request->charge, upload->reply.length, err))
        return false;
    const struct transfer_plan plan = { upload->path, true, buffer_slice(&upload->attributes), size,
                                        request_actor(upload->request) };
    upload->transfer = transfer_begin(upload->session, &plan, &upload->owner, err);
    return upload->transfer != NULL;
}

static void end_file(struct upload *upload)
{
    upload->waiting = true;
    transfer_end(upload->transfer);
}

/* The plain body */

static bool begin_part(struct upload *upload, struct error *err)
{
    const char *named = query_get(&upload->request->query, "path");
    if (strcmp(upload->form.name, "file") != 0)
        return true;
    if (named == NULL || named[0] == '\0')
        return begin_file(upload, upload->form.filename, -1, err);
    if (upload->files > 0)
        return fail(err, ERROR_INVALID_REQUEST,
                    "with the parameter `path`, a form may hold only one file");
    return begin_file(upload, named, -1, err);
}

/* Leaves `plain` at the data in hand, if there is any. Sets *starved if it needs more. */
static bool read_form(struct upload *upload, bool *starved, struct error *err)
{
    struct slice offered = { buffer_slice(&upload->plain).data,
                             MIN(upload->plain.length, SMALL_STAGE_BYTES) };
    struct slice rest = offered, data = { 0 };
    enum multipart_step step = multipart_read(&upload->form, &rest, &data, err);
    size_t read = offered.length - rest.length;
    if (upload->transfer != NULL && step == MULTIPART_DATA) {
        upload->piece_bytes = data.length;
        return true;
    }
    buffer_consume(&upload->plain, read);
    *starved = step == MULTIPART_MORE && read == 0;
    if (step == MULTIPART_END && upload->transfer != NULL)
        end_file(upload);
    if (step == MULTIPART_FAILED || (step == MULTIPART_BEGIN && !begin_part(upload, err)))
        return false;
    upload->ignored_bytes += upload->transfer == NULL ? read : 0;
    return upload->ignored_bytes <= MAX_IGNORED_BYTES ||
           fail(err, ERROR_INVALID_REQUEST,
                "the form has much in parts that are not named \"file\"; give each file that name");
}

/* Until it needs more of the body, or has to wait for the transfer. */
static bool use_plain(struct upload *upload, struct error *err)
{
    for (bool starved = false; !starved && !upload->waiting;) {
        if (upload->piece_bytes > 0) {
            upload->waiting = !transfer_add(
                upload->transfer, (struct slice){ upload->plain.data, upload->piece_bytes });
            if (!upload->waiting) {
                buffer_consume(&upload->plain, upload->piece_bytes);
                upload->piece_bytes = 0;
            }
        } else if (!upload->is_form) {
            upload->piece_bytes = MIN(upload->plain.length, SMALL_STAGE_BYTES);
            starved = upload->piece_bytes == 0;
        } else if (!read_form(upload, &starved, err)) {
            return false;
        }
    }
    return true;
}

/* The request */

static void on_inflated(void *owner, struct slice plain, const struct error *err)
{
    struct upload *upload = owner;
    buffer_add(&upload->plain, plain);
    if (err != NULL && !upload->failed) {
        upload->failed = true;
        upload->error = *err;
    }
    advance_soon(upload);
}

static struct buffer *inlet(struct upload *upload)
{
    return upload->gunzip != NULL ? gunzip_input(upload->gunzip) : &upload->plain;
}

static void abandon_file(struct upload *upload)
{
    if (upload->transfer != NULL)
        transfer_abandon(upload->transfer);
    upload->transfer = NULL;
}

static void destroy(struct upload *upload)
{
    abandon_file(upload);
    timer_stop(&upload->soon);
    session_release(upload->session);
    budget_set(&upload->charge, 0);
    gunzip_free(upload->gunzip);
    multipart_drop(&upload->form);
    buffer_drop(&upload->attributes);
    buffer_drop(&upload->reply);
    buffer_drop(&upload->plain);
    free(upload->path);
    free(upload);
}

static void refuse(struct upload *upload)
{
    if (upload->files > 0)
        error_prefix(&upload->error, "after writing %" PRId64 " of the files", upload->files);
    reply_error(upload->request, &upload->error);
    destroy(upload);
}

/* All of the body has been used. */
static bool check_whole(const struct upload *upload, struct error *err)
{
    if (upload->gunzip != NULL && !gunzip_check_whole(upload->gunzip, err))
        return false;
    return !upload->is_form ||
           (multipart_check_whole(&upload->form, err) &&
            (upload->files > 0 ||
             fail(err, ERROR_INVALID_REQUEST, "the form has no part that is named \"file\"")));
}

static void advance(struct timer *timer)
{
    struct upload *upload = CONTAINER_OF(timer, struct upload, soon);
    upload->failed = upload->failed || !use_plain(upload, &upload->error);
    if (upload->failed) {
        abandon_file(upload);
        if (upload->body_ended || upload->unwanted_bytes > MAX_UNWANTED_BYTES)
            refuse(upload);
        else
            request_continue(upload->request);
        return;
    }
    if (upload->gunzip != NULL && upload->plain.length < upload->stage_bytes)
        gunzip_continue(upload->gunzip);
    if (!upload->body_ended && inlet(upload)->length < upload->stage_bytes)
        request_continue(upload->request);
    if (!upload->body_ended || upload->waiting ||
        (upload->gunzip != NULL && gunzip_is_busy(upload->gunzip)))
        return;

    if (!check_whole(upload, &upload->error)) {
        refuse(upload);
    } else if (upload->transfer != NULL) {
        end_file(upload);
    } else {
        buffer_puts(&upload->reply, "]");
        reply_json_text(upload->request, 200, &upload->reply);
        destroy(upload);
    }
}

static bool on_data(struct request *request, struct slice bytes)
{
    struct upload *upload = request->context;
    if (upload->failed)
        upload->unwanted_bytes += bytes.length;
    else if (inlet(upload)->length < upload->stage_bytes)
        buffer_add(inlet(upload), bytes);
    else
        return false;
    advance_soon(upload);
    return true;
}

static void on_end(struct request *request)
{
    struct upload *upload = request->context;
    upload->body_ended = true;
    advance_soon(upload);
}

static void on_broken_off(struct request *request)
{
    destroy(request->context);
}

/* Where memory is short, an upload goes more slowly rather than not at all. */
static void choose_stages(struct upload *upload, bool is_gzip)
{
    struct error unused;
    size_t stages = is_gzip ? 5 : 2;
    bool large = budget_hold(&upload->charge, stages * LARGE_STAGE_BYTES, &unused);
    upload->stage_bytes = large ? LARGE_STAGE_BYTES : SMALL_STAGE_BYTES;
    budget_set(&upload->charge, stages * upload->stage_bytes);
}

static bool read_headers(struct upload *upload, struct error *err)
{
    const struct request *request = upload->request;
    const char *encoding = request_header(request, "Content-Encoding");
    bool is_gzip = encoding != NULL && strcasecmp(encoding, "gzip") == 0;
    if (!is_gzip && encoding != NULL && strcasecmp(encoding, "identity") != 0)
        return fail(err, ERROR_INVALID_REQUEST, "Content-Encoding may only be gzip");

    choose_stages(upload, is_gzip);
    if (is_gzip)
        upload->gunzip = gunzip_new(upload->stage_bytes, on_inflated, upload);
    if (!upload_read_metadata(request, &upload->attributes, err))
        return false;

    const char *type = request_header(request, "Content-Type");
    upload->is_form = multipart_is_form(type);
    if (upload->is_form)
        return multipart_init(&upload->form, type, err);
    return begin_file(upload, query_get(&request->query, "path"),
                      is_gzip ? -1 : request->content_length, err);
}

void upload_files(struct request *request, struct session *session)
{
    static const struct body_sink sink = { on_data, on_end, on_broken_off };
    struct upload *upload = request->context = xcalloc(1, sizeof *upload);
    upload->request = request;
    upload->session = session_hold(session);
    upload->charge.account = request->charge.account;
    upload->owner = (struct transfer_owner){ on_room, on_stored };
    upload->failed = !read_headers(upload, &upload->error);
    if (upload->failed && request_header(request, "Expect") != NULL)
        refuse(upload);
    else
        request_read_stream(request, &sink);
}
