/* A failure: a stable kind for programs, and a sentence that tells a person what to do. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

enum error_kind {
    ERROR_INTERNAL, /* Ours. The message is for the log, and may name the host's details. */
    ERROR_INVALID_REQUEST,
    ERROR_INVALID_JSON,
    ERROR_INVALID_PATH,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_HOST_NOT_ALLOWED,
    ERROR_ORIGIN_NOT_ALLOWED,
    ERROR_LINK_INVALID,
    ERROR_LINK_EXPIRED,
    ERROR_ROUTE_NOT_FOUND,
    ERROR_SESSION_NOT_FOUND,
    ERROR_FILE_NOT_FOUND,
    ERROR_KEY_NOT_FOUND,
    ERROR_EXECUTION_NOT_FOUND,
    ERROR_VARIABLE_NOT_FOUND,
    ERROR_KERNEL_NOT_FOUND,
    ERROR_DOCUMENT_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_CONFLICT,
    ERROR_IDEMPOTENCY,
    ERROR_SESSION_BUSY,
    ERROR_SESSION_ENDED,
    ERROR_PRECONDITION,
    ERROR_TOO_LARGE,
    ERROR_HEADERS_TOO_LARGE,
    ERROR_MEDIA_TYPE,
    ERROR_QUEUE_FULL,
    ERROR_QUOTA,
    ERROR_SERVER_FULL,
    ERROR_UNAVAILABLE,
    ERROR_DISK_LIMIT,
    ERROR_UNSUPPORTED, /* Part of someone else's protocol that warmcell does not have. */
    ERROR_KIND_COUNT,
};

/* A kind's public name, and the status that goes with it in the native API. */
const char *error_code(enum error_kind kind);
unsigned error_status(enum error_kind kind);

/* Fixed storage, so that reporting needs no cleanup and can cross a socket. */
struct error {
    enum error_kind kind;
    char message[512];
};

PRINTF_LIKE(3, 4) void error_set(struct error *err, enum error_kind kind, const char *format, ...);

/* Puts "<text>: " before the message, for context gained while unwinding. */
PRINTF_LIKE(2, 3) void error_prefix(struct error *err, const char *format, ...);

/* An ERROR_INTERNAL that ends in ": <strerror(errno)>". Leaves errno as it was. */
PRINTF_LIKE(2, 3) void error_set_errno(struct error *err, const char *format, ...);

/* For `return fail(...)`. Macros, so that compilers and analysers can see the `false`. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
#define fail_within(...) (error_prefix(__VA_ARGS__), false)

/*
 * What a client may hear. For an internal error, which this logs, only that there was one.
 * `request_id` is for the log, and may be NULL.
 */
const struct error *error_for_client(const struct error *err, const char *request_id);
