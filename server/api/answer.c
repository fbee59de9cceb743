#include "server/api/answer.h"

#include "server/http/reply.h"
#include "server/limits/limits.h"
#include "server/session/codec.h"

struct answer {
    struct request *request;
    struct session *session;
    struct execution *execution;
    struct answer_terms terms;
    struct waiter ended;
    struct timer patience;
    struct view view;
    struct buffer reply;
    struct job job;
};

static void render(struct job *job)
{
    struct answer *answer = CONTAINER_OF(job, struct answer, job);
    render_execution(answer->execution, &answer->view, &answer->reply);
}

static void free_answer(struct answer *answer)
{
    execution_unref(answer->execution);
    session_unref(answer->session);
    view_drop(&answer->view);
    free(answer);
}

static void on_rendered(struct job *job)
{
    struct answer *answer = CONTAINER_OF(job, struct answer, job);
    reply_json_text(answer->request, answer->terms.status, &answer->reply);
    free_answer(answer);
}

static void send_now(struct answer *answer)
{
    struct execution *live = answer->execution;
    size_t bytes =
        answer->view.with_source ? execution_bytes_with_source(live) : execution_bytes(live);
    struct error err;
    answer->request->client_gone = NULL;
    timer_stop(&answer->patience);
    list_remove(&answer->ended.node);
    if (!answer->terms.started && !budget_hold(&answer->request->charge, bytes, &err)) {
        reply_error(answer->request, &err);
        free_answer(answer);
        return;
    }

    answer->execution = codec_snapshot(live);
    execution_unref(live);
    if (bytes > ON_LOOP_BYTES) {
        work_submit(LANE_JSON, &answer->job, render, on_rendered);
        return;
    }
    render(&answer->job);
    on_rendered(&answer->job);
}

static void on_ended(struct waiter *waiter, const struct error *err)
{
    send_now(CONTAINER_OF(waiter, struct answer, ended));
}

static void on_patience_over(struct timer *timer)
{
    send_now(CONTAINER_OF(timer, struct answer, patience));
}

static void on_client_gone(struct request *request)
{
    struct answer *answer = request->context;
    if (answer->terms.owns)
        session_abandon(answer->execution);
    else
        send_now(answer); /* Which frees its connection. */
}

static void answer_with(struct request *request, struct session *session,
                        struct execution *execution, struct answer_terms terms)
{
    struct answer *answer = xcalloc(1, sizeof *answer);
    *answer = (struct answer){
        .request = request,
        .session = session_ref(session),
        .execution = execution_ref(execution),
        .terms = terms,
        .ended.done = on_ended,
        .view = view_for(request, session),
    };
    answer->view.with_source = terms.with_source;
    answer->view.max_output_chars = terms.max_output_chars;
    list_init(&answer->ended.node);
    if (execution_finished(execution) || terms.wait_s == 0) {
        send_now(answer);
        return;
    }
    list_append(&execution->waiters, &answer->ended.node);
    if (terms.wait_s > 0)
        timer_start(&answer->patience, seconds_to_ms(terms.wait_s), on_patience_over);
    request->context = answer;
    request->client_gone = on_client_gone;
}

struct search {
    struct history_query query;
    struct request *request;
    struct answer_terms terms;
    bool streamed;
    char *id;
};

static void answer_or_stream(const struct search *search, struct session *session,
                             struct execution *execution)
{
    if (search->streamed)
        stream_execution(search->request, session, execution, search->terms);
    else
        answer_with(search->request, session, execution, search->terms);
}

static void on_searched(struct history_query *query, const struct error *err)
{
    struct search *search = CONTAINER_OF(query, struct search, query);
    if (err != NULL)
        reply_error(search->request, err);
    else if (query->count == 0)
        reply_failure(search->request, ERROR_EXECUTION_NOT_FOUND,
                      "the session has no execution with that id%s",
                      query->dropped > 0 ? "; its oldest have been dropped from its history" : "");
    else
        answer_or_stream(search, query->session, query->found[0]);
    history_query_clear(query);
    session_unref(query->session);
    free(search->id);
    free(search);
}

void answer_find(struct request *request, struct session *session, const char *id,
                 struct answer_terms terms, bool streamed)
{
    const struct search wanted = { .request = request, .terms = terms, .streamed = streamed };
    struct execution *recent = history_recent(session, id);
    if (recent != NULL) {
        answer_or_stream(&wanted, session, recent);
        return;
    }
    struct search *search = xcalloc(1, sizeof *search);
    *search = wanted;
    search->id = xstrdup(id);
    search->query = (struct history_query){ .id = search->id, .most = 1, .done = on_searched };
    history_read(session_ref(session), &search->query);
}
