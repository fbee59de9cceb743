/* Help for an editor, from the live kernel: what could be typed next, and what a name is. */
#include "base/utf8.h"
#include "server/api/rest.h"

/* Somebody is typing, and a late answer is of no use to them. */
enum { PATIENCE_MS = 500 };

struct position {
    struct kernel *kernel;
    const char *code;
    int64_t cursor; /* In code points. */
};

static bool read_position(const struct fields *fields, struct session *session, struct position *at)
{
    const char *kernel = KERNEL_MAIN;
    if (!fields_required_text(fields, "code", &at->code) || !fields_text(fields, "kernel", &kernel))
        return false;
    at->cursor = (int64_t)utf8_count(slice_of(at->code));
    return fields_whole(fields, "cursor", 0, at->cursor, &at->cursor) &&
           (at->kernel = kernels_find(session, kernel, fields->err)) != NULL;
}

void completion_suggest(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    struct position at;
    if (!fields_only(&fields, "code cursor kernel") || !read_position(&fields, session, &at)) {
        reply_error(request, &err);
        return;
    }
    kernels_ask(request, at.kernel, PATIENCE_MS,
                json_pack("{s:s, s:s, s:I}", "task", "complete", "code", at.code, "cursor",
                          (json_int_t)at.cursor));
}

void completion_explain(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    struct position at;
    int64_t detail = 0;
    if (!fields_only(&fields, "code cursor detail kernel") ||
        !fields_whole(&fields, "detail", 0, 1, &detail) || !read_position(&fields, session, &at)) {
        reply_error(request, &err);
        return;
    }
    kernels_ask(request, at.kernel, PATIENCE_MS,
                json_pack("{s:s, s:s, s:I, s:I}", "task", "explain", "code", at.code, "cursor",
                          (json_int_t)at.cursor, "detail", (json_int_t)detail));
}
