#include "server/cluster/forward.h"

#include <sys/param.h>

#include "server/cluster/cluster.h"
#include "server/http/headers.h"
#include "server/http/reply.h"

/* In each direction. One piece more may be taken. */
enum { WAITING_BYTES = 64 * KIB };
enum { CHECK_MS = 1000, MOST_SILENCES = 3 };

struct forward {
    struct forward_terms terms;
    struct request *request;
    struct peer_request peer;
    struct buffer in, out;
    struct charge charge;
    struct timer check;
    bool in_ended, wants_body, wants_room;
    bool relayed, over, broken;
};

static size_t forwards;

bool cluster_is_forwarding(void)
{
    return forwards > 0;
}

/* Ending */

static void destroy(struct request *request)
{
    struct forward *forward = request->context;
    request->context = NULL;
    request->client_gone = request->finished = NULL;
    peer_drop(&forward->peer);
    timer_stop(&forward->check);
    budget_set(&forward->charge, 0);
    buffer_drop(&forward->in);
    buffer_drop(&forward->out);
    free(forward);
    forwards--;
}

static void report(struct request *request, const struct forward_terms *terms,
                   enum forward_outcome outcome)
{
    struct error err;
    if (terms->ended != NULL) {
        terms->ended(terms->context, outcome);
    } else if (outcome != FORWARD_RELAYED && request->hung_up) {
        request_abandon(request);
    } else if (outcome != FORWARD_RELAYED) {
        nodes_fail_down(terms->node, &err);
        reply_error(request, &err);
    }
}

static void give_up(struct forward *forward, enum forward_outcome outcome)
{
    struct request *request = forward->request;
    const struct forward_terms terms = forward->terms;
    destroy(request);
    report(request, &terms, outcome);
}

static void on_done(struct fetch *fetch, CURLcode result)
{
    struct forward *forward = CONTAINER_OF(fetch, struct forward, peer.fetch);
    long sent_bytes = 0;
    curl_easy_getinfo(fetch->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
    if (!forward->relayed) {
        give_up(forward, sent_bytes > 0 ? FORWARD_IN_DOUBT : FORWARD_UNSENT);
        return;
    }
    peer_drop(&forward->peer);
    timer_stop(&forward->check);
    forward->over = true;
    forward->broken = result != CURLE_OK;
    request_continue(forward->request);
}

/* A cell may rightly be silent for hours, but its node may not. */
static void on_check(struct timer *timer)
{
    struct forward *forward = CONTAINER_OF(timer, struct forward, check);
    if (forward->terms.node->silences >= MOST_SILENCES)
        on_done(&forward->peer.fetch, CURLE_OPERATION_TIMEDOUT);
    else
        timer_start(timer, CHECK_MS, on_check);
}

static void on_client_gone(struct request *request)
{
    give_up(request->context, FORWARD_IN_DOUBT);
}

/* From a timer, because libcurl may call back at once. What still cannot go on pauses again. */
static void on_resume(struct timer *timer)
{
    struct forward *forward = CONTAINER_OF(timer, struct forward, check);
    forward->wants_body = forward->wants_room = false;
    timer_start(timer, CHECK_MS, on_check);
    CURLcode result = curl_easy_pause(forward->peer.fetch.easy, CURLPAUSE_CONT);
    if (result != CURLE_OK)
        on_done(&forward->peer.fetch, result);
}

static void account(struct forward *forward)
{
    budget_set(&forward->charge,
               forward->terms.body.length + forward->in.length + forward->out.length);
    bool can_send = forward->wants_body && (forward->in.length > 0 || forward->in_ended);
    bool can_take = forward->wants_room && forward->out.length < WAITING_BYTES;
    if (!forward->over && (can_send || can_take))
        timer_start(&forward->check, 0, on_resume);
}

static size_t take(struct forward *forward, struct buffer *from, char *out, size_t most)
{
    size_t count = MIN(most, from->length);
    memcpy(out, buffer_slice(from).data, count);
    buffer_consume(from, count);
    if (from->length == 0)
        buffer_drop(from);
    account(forward);
    return count;
}

/* The reply */

static ssize_t on_pull(struct request *request, char *out, size_t most)
{
    struct forward *forward = request->context;
    if (forward->out.length > 0)
        return (ssize_t)take(forward, &forward->out, out, most);
    return !forward->over ? STREAM_WAIT : forward->broken ? STREAM_ABORT : STREAM_END;
}

static size_t on_reply(char *data, size_t one, size_t length, void *context)
{
    struct forward *forward = context;
    forward->wants_room = forward->out.length >= WAITING_BYTES;
    if (forward->wants_room)
        return CURL_WRITEFUNC_PAUSE;
    buffer_append(&forward->out, data, length);
    account(forward);
    request_continue(forward->request);
    return length;
}

static void relay_head(struct forward *forward, unsigned status)
{
    struct request *request = forward->request;
    CURL *easy = forward->peer.fetch.easy;
    struct curl_header *header = NULL;
    int64_t length = status == 204 ? 0 : -1;
    if (curl_easy_header(easy, "Content-Length", 0, CURLH_HEADER, -1, &header) == CURLHE_OK)
        length = strtoll(header->value, NULL, 10);
    request_relay(request, status, length, on_pull);
    for (header = NULL; (header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header)) != NULL;)
        if (!peer_is_hop_header(header->name))
            reply_replace_header(request, header->name, header->value);
    request->client_gone = NULL;
    forward->relayed = true;
    report(request, &forward->terms, FORWARD_RELAYED);
}

static size_t on_header(char *line, size_t one, size_t length, void *context)
{
    struct forward *forward = context;
    long status = 0;
    curl_easy_getinfo(forward->peer.fetch.easy, CURLINFO_RESPONSE_CODE, &status);
    if (slice_is((struct slice){ line, length }, "\r\n") && status >= 200 && !forward->relayed)
        relay_head(forward, (unsigned)status);
    return length;
}

/* The request */

static size_t on_send(char *out, size_t one, size_t most, void *context)
{
    struct forward *forward = context;
    forward->wants_body = forward->in.length == 0 && !forward->in_ended;
    if (forward->wants_body)
        return CURL_READFUNC_PAUSE;
    if (!forward->in_ended)
        request_continue(forward->request);
    return take(forward, &forward->in, out, most);
}

static bool on_body(struct request *request, struct slice bytes)
{
    struct forward *forward = request->context;
    if (forward->in.length >= WAITING_BYTES)
        return false;
    buffer_add(&forward->in, bytes);
    account(forward);
    return true;
}

static void on_body_end(struct request *request)
{
    struct forward *forward = request->context;
    forward->in_ended = true;
    account(forward);
}

static void stream_body(struct forward *forward)
{
    static const struct body_sink sink = { .data = on_body, .end = on_body_end };
    struct request *request = forward->request;
    struct fetch *fetch = &forward->peer.fetch;
    fetch_set(fetch, CURLOPT_UPLOAD, 1L);
    fetch_set(fetch, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->content_length);
    fetch_set(fetch, CURLOPT_READFUNCTION, on_send);
    fetch_set(fetch, CURLOPT_READDATA, forward);

    /* If a kept connection turned out to be closed, the body could not be sent again. */
    fetch_set(fetch, CURLOPT_FRESH_CONNECT, 1L);
    forward->in_ended = request->phase >= REQUEST_HANDLING;
    request_read_stream(request, &sink);
}

/* NULL if it has been given up already. */
static struct forward *begin(struct request *request, const struct forward_terms *terms)
{
    if (!peer_is_worth_trying(terms->node)) {
        report(request, terms, FORWARD_UNSENT);
        return NULL;
    }

    /* It went while its node was being looked for, and nothing will say so again. */
    if (request->hung_up && !terms->outlasts_client) {
        report(request, terms, FORWARD_IN_DOUBT);
        return NULL;
    }
    struct forward *forward = xcalloc(1, sizeof *forward);
    *forward = (struct forward){ *terms, request, .charge.account = request->charge.account };
    request->context = forward;
    request->client_gone = terms->outlasts_client ? NULL : on_client_gone;
    request->finished = destroy;
    forwards++;

    struct fetch *fetch = &forward->peer.fetch;
    peer_prepare(&forward->peer, terms->node, terms->leg, request->method, request->target, request,
                 on_done);
    fetch_set(fetch, CURLOPT_HEADERFUNCTION, on_header);
    fetch_set(fetch, CURLOPT_HEADERDATA, forward);
    fetch_set(fetch, CURLOPT_WRITEFUNCTION, on_reply);
    fetch_set(fetch, CURLOPT_WRITEDATA, forward);
    timer_start(&forward->check, CHECK_MS, on_check);
    return forward;
}

void forward_start(struct request *request, const struct forward_terms *terms)
{
    struct forward *forward = begin(request, terms);
    if (forward == NULL)
        return;
    peer_set_body(&forward->peer, terms->body);
    account(forward);
    fetch_start(&forward->peer.fetch);
}

void forward_unread(struct request *request, struct node *node)
{
    if (request_header_has(request, "Upgrade", "websocket")) {
        reply_failure(request, ERROR_UNAVAILABLE,
                      "this WebSocket needs node %s, which is down, or which the proxy did not "
                      "choose by the id; try again shortly",
                      node->id);
        return;
    }
    struct forward *forward = begin(request, &(struct forward_terms){ node, LEG_OWNER });
    if (forward == NULL)
        return;
    if (request->content_length != 0)
        stream_body(forward);
    else
        request_read_stream(request, NULL);
    fetch_start(&forward->peer.fetch);
    request_continue(request);
}
