/* A session's history: one execution, or a page of them. */
#include <inttypes.h>

#include "server/api/answer.h"
#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/limits/limits.h"
#include "server/session/codec.h"
#include "server/session/steering.h"

/* 0 if it is not given. */
static bool read_cap(const struct request *request, size_t *max_output_chars, struct error *err)
{
    int64_t chars = 0;
    bool ok = parameter_whole(request, "max_output_chars", 1, limits.max_output_chars, &chars, err);
    *max_output_chars = (size_t)chars;
    return ok;
}

static bool read_wait(const struct request *request, double *wait_s, struct error *err)
{
    const char *text = query_get(&request->query, "wait_s");
    char *end = NULL;
    *wait_s = text != NULL ? strtod(text, &end) : 0;
    return text == NULL ||
           (end != text && *end == '\0' && *wait_s >= 0 && *wait_s <= limits.max_timeout_s) ||
           fail(err, ERROR_INVALID_REQUEST, "`wait_s` must be a number from 0 to %.15g",
                limits.max_timeout_s);
}

void executions_get(struct request *request, struct session *session)
{
    struct error err;
    struct answer_terms terms = { .status = 200, .with_source = true };
    if (read_wait(request, &terms.wait_s, &err) && read_cap(request, &terms.max_output_chars, &err))
        answer_find(request, session, request->name, terms, stream_wanted(request));
    else
        reply_error(request, &err);
}

void executions_cancel(struct request *request, struct session *session)
{
    struct execution *execution = history_recent(session, request->name);
    if (execution != NULL)
        session_stop(execution, STOP_INTERRUPT);
    answer_find(request, session, request->name,
                (struct answer_terms){ .status = 200, .wait_s = -1, .with_source = true }, false);
}

static bool give_input(const struct request *request, struct execution *execution,
                       struct error *err)
{
    const struct fields fields = { request->json, "", err };
    const char *text = NULL;
    bool closes = false;
    if (!fields_only(&fields, "text close") || !fields_text(&fields, "text", &text) ||
        !fields_flag(&fields, "close", &closes))
        return false;
    if ((text != NULL) == closes)
        return fail(err, ERROR_INVALID_REQUEST, "give either `text` or \"close\": true");
    if (execution == NULL)
        return fail(err, ERROR_CONFLICT, "no execution with that id is running");
    return closes ? steering_end_input(execution, err)
                  : steering_input(execution, slice_of(text), err);
}

void executions_input(struct request *request, struct session *session)
{
    struct error err;
    if (!give_input(request, history_recent(session, request->name), &err)) {
        reply_error(request, &err);
        return;
    }
    idempotency_record(request, REPEAT_EMPTY, session->id, NULL);
    reply_empty(request, 204);
}

void executions_freeze(struct history_query *query)
{
    for (size_t i = 0; i < query->count; i++) {
        struct execution *live = query->found[i];
        query->found[i] = codec_snapshot(live);
        execution_unref(live);
    }
}

/* A page */

struct page {
    struct history_query query;
    struct request *request;
    struct view view;
    struct buffer reply;
    struct job job;
};

static void free_page(struct page *page)
{
    history_query_clear(&page->query);
    session_unref(page->query.session);
    view_drop(&page->view);
    free(page);
}

static void render_page(struct job *job)
{
    struct page *page = CONTAINER_OF(job, struct page, job);
    const struct history_query *query = &page->query;
    buffer_puts(&page->reply, "{\"executions\":[");
    for (size_t i = 0; i < query->count; i++) {
        buffer_puts(&page->reply, i > 0 ? "," : "");
        render_execution(query->found[i], &page->view, &page->reply);
    }
    buffer_printf(&page->reply, "],\"dropped\":%" PRId64 ",\"next\":", query->dropped);
    if (query->has_more)
        buffer_printf(&page->reply, "\"%" PRId64 "\"}", query->found[query->count - 1]->serial);
    else
        buffer_puts(&page->reply, "null}");
}

static void on_page_rendered(struct job *job)
{
    struct page *page = CONTAINER_OF(job, struct page, job);
    reply_json_text(page->request, 200, &page->reply);
    free_page(page);
}

static void on_page_read(struct history_query *query, const struct error *err)
{
    struct page *page = CONTAINER_OF(query, struct page, query);
    if (err != NULL) {
        reply_error(page->request, err);
        free_page(page);
        return;
    }
    executions_freeze(query);
    work_submit(LANE_JSON, &page->job, render_page, on_page_rendered);
}

void executions_list(struct request *request, struct session *session)
{
    struct error err;
    int64_t most = 100;
    int64_t after = 0;
    size_t max_output_chars;
    if (!parameter_whole(request, "limit", 1, 1000, &most, &err) ||
        !parameter_whole(request, "cursor", 0, INT64_MAX, &after, &err) ||
        !read_cap(request, &max_output_chars, &err)) {
        reply_error(request, &err);
        return;
    }
    struct page *page = xcalloc(1, sizeof *page);
    page->request = request;
    page->view = view_for(request, session);
    page->view.with_source = true;
    page->view.max_output_chars = max_output_chars;
    page->query =
        (struct history_query){ .after_serial = after, .most = (size_t)most, .done = on_page_read };
    history_read(session_ref(session), &page->query);
}
