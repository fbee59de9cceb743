/* The ways to answer a request. It may be freed on any later turn of the loop. */
#pragma once

#include <sys/stat.h>

#include "server/http/request.h"

void reply_empty(struct request *request, unsigned status);

/* Takes the value. */
void reply_json(struct request *request, unsigned status, json_t *value);

/* These take the bytes. */
void reply_text(struct request *request, unsigned status, const char *type, struct buffer *text);
void reply_json_text(struct request *request, unsigned status, struct buffer *text);

/* The bytes must last as long as the process. */
void reply_constant(struct request *request, unsigned status, const char *type, struct slice bytes);

/*
 * A 200 whose body is pulled from `source`. The request can then be freed whenever the client goes,
 * so set `finished` to hear of that.
 */
void reply_stream(struct request *request, const char *type, body_source *source);

/* An internal error is logged, and the client hears only that there was one. */
void reply_error(struct request *request, const struct error *err);
PRINTF_LIKE(3, 4)
void reply_failure(struct request *request, enum error_kind kind, const char *format, ...);

/* An error's body as the native API has it, and nothing else: no observer hears of it. */
void reply_native_error(struct request *request, unsigned status, const char *code,
                        const char *message);

/* It is told of each reply_error, just before the client is. */
typedef void error_observer(const struct request *request, const struct error *err);
void reply_observe_errors(error_observer *observe);

/* Straight after a reply. */
void reply_add_header(struct request *request, const char *name, const char *value);

/* The same, for one that every reply has. By default browsers run nothing and cache nothing. */
void reply_replace_header(struct request *request, const char *name, const char *value);

/* Straight after a reply of a session's bytes: makes it a download, which no browser will run. */
void reply_as_download(struct request *request, const char *name);

struct file_part {
    int fd;
    int64_t first, length;
};

/* Takes the descriptor. */
void reply_part(struct request *request, unsigned status, const char *type, struct file_part part);

/* A download of a file, or of as much of it as the request's headers ask for. Takes `fd`. */
void reply_file(struct request *request, int fd, const struct stat *status, const char *name,
                const char *mime_type);
