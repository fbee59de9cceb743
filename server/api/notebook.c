/* A session's history as a notebook, which is written a page at a time. */
#include <inttypes.h>

#include "server/api/render.h"
#include "server/api/rest.h"
#include "server/http/feed.h"

struct notebook {
    struct feed feed;
    struct history_query query;
    struct session *session;
    size_t cells;
    struct job job;
};

static void render_cells(struct job *job)
{
    struct notebook *notebook = CONTAINER_OF(job, struct notebook, job);
    struct history_query *query = &notebook->query;
    struct buffer *out = &notebook->feed.out;
    for (size_t i = 0; i < query->count; i++) {
        buffer_puts(out, notebook->cells++ > 0 ? ",\n" : "\n");
        render_notebook_cell(query->found[i], out);
        query->after_serial = query->found[i]->serial;
    }
    if (!query->has_more)
        buffer_printf(out,
                      "],\n\"metadata\":{\"kernelspec\":{\"name\":\"python3\",\"display_name\":"
                      "\"Python 3\",\"language\":\"python\"},"
                      "\"language_info\":{\"name\":\"python\"},\"warmcell\":{\"dropped\":%" PRId64
                      "}},"
                      "\"nbformat\":4,\"nbformat_minor\":5}\n",
                      query->dropped);
}

static void on_cells_rendered(struct job *job)
{
    struct notebook *notebook = CONTAINER_OF(job, struct notebook, job);
    notebook->feed.ended = !notebook->query.has_more;
    history_query_clear(&notebook->query);
    feed_resume(&notebook->feed);
}

static void on_cells_read(struct history_query *query, const struct error *err)
{
    struct notebook *notebook = CONTAINER_OF(query, struct notebook, query);
    if (err != NULL) {
        notebook->feed.aborted = true;
        feed_resume(&notebook->feed);
        return;
    }
    executions_freeze(query);
    work_submit(LANE_JSON, &notebook->job, render_cells, on_cells_rendered);
}

static void read_cells(struct feed *feed)
{
    struct notebook *notebook = CONTAINER_OF(feed, struct notebook, feed);
    feed_pause(feed);
    history_read(notebook->session, &notebook->query);
}

static void on_notebook_closed(struct feed *feed)
{
    struct notebook *notebook = CONTAINER_OF(feed, struct notebook, feed);
    session_unref(notebook->session);
    free(notebook);
}

void notebook_export(struct request *request, struct session *session)
{
    struct notebook *notebook = xcalloc(1, sizeof *notebook);
    notebook->feed = (struct feed){ .refill = read_cells, .closed = on_notebook_closed };
    notebook->query = (struct history_query){ .most = 1000, .done = on_cells_read };
    notebook->session = session_ref(session);
    buffer_puts(&notebook->feed.out, "{\"cells\":[");
    feed_start(&notebook->feed, request, "application/x-ipynb+json");
    OWNED_STRING disposition = xasprintf("attachment; filename=\"%s.ipynb\"", session->id);
    reply_add_header(request, "Content-Disposition", disposition);
}
