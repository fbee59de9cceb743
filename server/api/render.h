/* Executions as the native API shows them. These only read, so they may run on a worker. */
#pragma once

#include "server/routing/links.h"
#include "server/session/session.h"

struct view {
    struct link_maker links;
    const char *session;
    size_t max_output_chars; /* 0 for what each execution was given. */
    bool with_source;
};

/* On the loop. The session must outlive it. */
struct view view_for(const struct request *request, const struct session *session);
void view_drop(struct view *view);

/* The execution must not change meanwhile: see codec_snapshot. */
void render_execution(const struct execution *execution, const struct view *view,
                      struct buffer *out);

/* Its error as an nbformat output, if it has one. */
void render_error_output(const struct execution *execution, struct buffer *out);

/* As an nbformat cell. */
void render_notebook_cell(const struct execution *execution, struct buffer *out);
