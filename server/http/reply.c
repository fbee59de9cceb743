#include "server/http/reply.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/utf8.h"
#include "server/http/range.h"
#include "server/limits/budget.h"

static error_observer *observer;

void reply_observe_errors(error_observer *observe)
{
    observer = observe;
}

void reply_add_header(struct request *request, const char *name, const char *value)
{
    MHD_add_response_header(request->response, name, value);
}

void reply_replace_header(struct request *request, const char *name, const char *value)
{
    MHD_del_response_header(request->response, name,
                            MHD_get_response_header(request->response, name));
    reply_add_header(request, name, value);
}

static void respond(struct request *request, unsigned status, struct MHD_Response *response,
                    const char *type)
{
    request_respond(request, status, response);
    if (type != NULL)
        reply_add_header(request, "Content-Type", type);
    reply_add_header(request, "X-Content-Type-Options", "nosniff");
    reply_add_header(request, "Content-Security-Policy", "sandbox; default-src 'none'");
    reply_add_header(request, "Cache-Control", "no-store");
}

void reply_empty(struct request *request, unsigned status)
{
    respond(request, status, MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
            NULL);
}

void reply_text(struct request *request, unsigned status, const char *type, struct buffer *text)
{
    size_t length = text->length;
    budget_set(&request->charge, length);
    respond(request, status,
            MHD_create_response_from_buffer(length, buffer_take(text), MHD_RESPMEM_MUST_FREE),
            type);
}

void reply_json_text(struct request *request, unsigned status, struct buffer *text)
{
    buffer_puts(text, "\n");
    reply_text(request, status, "application/json", text);
}

void reply_constant(struct request *request, unsigned status, const char *type, struct slice bytes)
{
    respond(
        request, status,
        MHD_create_response_from_buffer(bytes.length, (void *)bytes.data, MHD_RESPMEM_PERSISTENT),
        type);
}

void reply_stream(struct request *request, const char *type, body_source *source)
{
    respond(request, 200, request_stream_response(request, source), type);
    reply_add_header(request, "X-Accel-Buffering", "no"); /* Or nginx would hold it back. */

    /* libmicrohttpd 0.9.75 would send a last chunk after the headers, and spoil the next reply. */
    if (strcmp(request->method, "HEAD") == 0)
        MHD_set_response_options(request->response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
}

static int append_chunk(const char *chunk, size_t length, void *text)
{
    buffer_append(text, chunk, length);
    return 0;
}

void reply_json(struct request *request, unsigned status, json_t *value)
{
    OWNED_JSON owned = value;
    OWNED_BUFFER text = { 0 };
    if (json_dump_callback(owned, append_chunk, &text, JSON_COMPACT | JSON_REAL_PRECISION(15)) <
        0) {
        log_line("cannot build a reply");
        buffer_truncate(&text, 0);
        buffer_puts(
            &text,
            "{\"error\":{\"code\":\"internal_error\",\"message\":\"no reply could be built\"}}");
        status = 500;
    }
    reply_json_text(request, status, &text);
}

void reply_native_error(struct request *request, unsigned status, const char *code,
                        const char *message)
{
    reply_json(request, status,
               json_pack("{s:{s:s, s:o}}", "error", "code", code, "message",
                         fields_repaired_text(message)));
}

void reply_error(struct request *request, const struct error *err)
{
    err = error_for_client(err, request->trace_id);
    if (observer != NULL)
        observer(request, err);
    if (request->refuse != NULL)
        request->refuse(request, err, error_status(err->kind), error_code(err->kind));
    else
        reply_native_error(request, error_status(err->kind), error_code(err->kind), err->message);
    if (request->status == 401)
        reply_add_header(request, "WWW-Authenticate", "Bearer");
    if (request->status == 429 || request->status == 503)
        reply_add_header(request, "Retry-After", "1");
}

void reply_failure(struct request *request, enum error_kind kind, const char *format, ...)
{
    struct error err = { .kind = kind };
    va_list args;
    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    reply_error(request, &err);
}

void reply_as_download(struct request *request, const char *name)
{
    OWNED_BUFFER repaired = { 0 };
    OWNED_BUFFER disposition = { 0 };
    utf8_repair(&repaired, slice_of(name), NULL);
    buffer_puts(&disposition, "attachment; filename*=UTF-8''");
    url_encode(&disposition, buffer_slice(&repaired), "");
    reply_add_header(request, "Content-Disposition", disposition.data);
}

static void refuse_range(struct request *request, intmax_t size)
{
    OWNED_STRING message = xasprintf("the Range is outside the file, which has %jd bytes", size);
    OWNED_STRING extent = xasprintf("bytes */%jd", size);
    reply_native_error(request, 416, "range_not_satisfiable", message);
    reply_add_header(request, "Content-Range", extent);
}

/* Not sendfile, with which libmicrohttpd waits for ever if a cell has shortened the file. */
static ssize_t read_file(void *context, uint64_t offset, char *out, size_t most)
{
    const struct file_part *body = context;
    ssize_t count = pread(body->fd, out, MIN(most, (uint64_t)body->length - offset),
                          body->first + (off_t)offset);
    return count > 0 ? count : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void close_file(void *context)
{
    fd_drop(&((struct file_part *)context)->fd);
    free(context);
}

void reply_part(struct request *request, unsigned status, const char *type, struct file_part part)
{
    struct file_part *body = xcalloc(1, sizeof *body);
    *body = part;

    /* A 304 has the file's length too, and libmicrohttpd leaves its body out. */
    respond(request, status,
            MHD_create_response_from_callback((uint64_t)part.length, 128 * KIB, read_file, body,
                                              close_file),
            type);
}

void reply_file(struct request *request, int fd, const struct stat *status, const char *name,
                const char *mime_type)
{
    struct range range = range_choose(request, status);
    if (range.status == 416) {
        fd_drop(&fd);
        refuse_range(request, status->st_size);
        return;
    }

    reply_part(request, range.status, mime_type,
               (struct file_part){ fd, range.first, range.length });
    reply_as_download(request, name);
    reply_add_header(request, "ETag", range.etag);
    reply_add_header(request, "Accept-Ranges", "bytes");
    if (range.status == 206) {
        OWNED_STRING extent =
            xasprintf("bytes %jd-%jd/%jd", (intmax_t)range.first,
                      (intmax_t)(range.first + range.length - 1), (intmax_t)status->st_size);
        reply_add_header(request, "Content-Range", extent);
    }
}
