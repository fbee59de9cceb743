#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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
