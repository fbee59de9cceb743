#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

static const struct {
    unsigned status;
    const char *code;
} kinds[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = { 500, "internal_error" },
    [ERROR_INVALID_REQUEST] = { 400, "invalid_request" },
    [ERROR_INVALID_JSON] = { 400, "invalid_json" },
    [ERROR_INVALID_PATH] = { 400, "invalid_path" },
    [ERROR_UNAUTHORIZED] = { 401, "unauthorized" },
    [ERROR_FORBIDDEN] = { 403, "forbidden" },
    [ERROR_HOST_NOT_ALLOWED] = { 403, "host_not_allowed" },
    [ERROR_ORIGIN_NOT_ALLOWED] = { 403, "origin_not_allowed" },
    [ERROR_LINK_INVALID] = { 403, "link_invalid" },
    [ERROR_LINK_EXPIRED] = { 410, "link_expired" },
    [ERROR_ROUTE_NOT_FOUND] = { 404, "route_not_found" },
    [ERROR_SESSION_NOT_FOUND] = { 404, "session_not_found" },
    [ERROR_FILE_NOT_FOUND] = { 404, "file_not_found" },
    [ERROR_KEY_NOT_FOUND] = { 404, "key_not_found" },
    [ERROR_EXECUTION_NOT_FOUND] = { 404, "execution_not_found" },
    [ERROR_VARIABLE_NOT_FOUND] = { 404, "variable_not_found" },
    [ERROR_KERNEL_NOT_FOUND] = { 404, "kernel_not_found" },
    [ERROR_DOCUMENT_NOT_FOUND] = { 404, "document_not_found" },
    [ERROR_METHOD_NOT_ALLOWED] = { 405, "method_not_allowed" },
    [ERROR_CONFLICT] = { 409, "conflict" },
    [ERROR_IDEMPOTENCY] = { 409, "idempotency_conflict" },
    [ERROR_SESSION_BUSY] = { 409, "session_busy" },
    [ERROR_SESSION_ENDED] = { 410, "session_ended" },
    [ERROR_PRECONDITION] = { 412, "precondition_failed" },
    [ERROR_TOO_LARGE] = { 413, "too_large" },
    [ERROR_DISK_LIMIT] = { 413, "disk_limit" },
    [ERROR_MEDIA_TYPE] = { 415, "unsupported_media_type" },
    [ERROR_QUEUE_FULL] = { 429, "queue_full" },
    [ERROR_QUOTA] = { 429, "quota_exceeded" },
    [ERROR_HEADERS_TOO_LARGE] = { 431, "headers_too_large" },
    [ERROR_UNSUPPORTED] = { 501, "unsupported" },
    [ERROR_SERVER_FULL] = { 503, "server_full" },
    [ERROR_UNAVAILABLE] = { 503, "unavailable" },
};

const char *error_code(enum error_kind kind)
{
    return kinds[kind].code;
}

unsigned error_status(enum error_kind kind)
{
    return kinds[kind].status;
}

static void append_cause(struct error *err, const char *cause)
{
    size_t length = strlen(err->message);
    snprintf(err->message + length, sizeof err->message - length, ": %.*s",
             (int)sizeof err->message - 3, cause);
}

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->kind = kind;
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    append_cause(err, cause.message);
}

void error_set_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    err->kind = ERROR_INTERNAL;
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    append_cause(err, strerror(cause));
    errno = cause;
}

const struct error *error_for_client(const struct error *err, const char *request_id)
{
    static const struct error internal = { ERROR_INTERNAL, "the server failed; its log says why" };
    if (err->kind != ERROR_INTERNAL)
        return err;
    const struct log_field fields[] = { { "request_id", request_id }, { 0 } };
    log_with(fields, "internal error: %s (request=%s)", err->message,
             request_id != NULL ? request_id : "none");
    return &internal;
}
