/*
 * The lines of a reply to /execute. Each is one JSON object in pure ASCII, because the Python SDK
 * also ends a line at U+2028 and its like. These only read their arguments, so a worker may call
 * them.
 */
#pragma once

#include "server/session/execution.h"

#define LINE_KEEPALIVE "{\"type\":\"keepalive\"}\n"

void lines_put_count(struct buffer *out, uint64_t count);
void lines_put_text(struct buffer *out, enum text_stream which, struct slice text);
void lines_put_result(struct buffer *out, const struct display *display);

/* Its error, if it has one, and the last line. `overrun` says that some of its output is missing.
 */
void lines_put_end(struct buffer *out, const struct execution *execution, bool overrun);
