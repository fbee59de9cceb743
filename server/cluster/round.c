#include "server/cluster/round.h"

enum { PATIENCE_MS = 5000, MOST_REPLY_BYTES = 16 * MIB };
enum { FEW_CALLS = 32, ROOM_FOR_THOSE_WITH_FEW = 512 };

static struct list open_calls = { &open_calls, &open_calls };

static bool has_room(const struct account *account, enum round_room room)
{
    size_t all = 0, own = 0;
    list_for_each (call, &open_calls, struct call, open) {
        all++;
        own += call->round->account == account;
    }
    return all < (size_t)room || (own < FEW_CALLS && all < ROOM_FOR_THOSE_WITH_FEW);
}

static void on_timer(struct timer *timer)
{
    struct round *round = CONTAINER_OF(timer, struct round, timer);
    if (--round->pending == 0)
        round->done(round);
}

void round_begin(struct round *round, struct account *account, enum round_room room,
                 void (*done)(struct round *round))
{
    *round = (struct round){ done, account, .withheld = !has_room(account, room), .pending = 1 };
    list_init(&round->calls);
    timer_start(&round->timer, 0, on_timer);
}

void round_drop(struct round *round)
{
    calls_for_each (call, round) {
        budget_set(&call->charge, 0);
        buffer_drop(&call->reply);
        free(call);
    }
    list_init(&round->calls);
}

void round_free(struct round *round)
{
    round_drop(round);
    free(round);
}

static size_t on_reply(char *data, size_t one, size_t length, void *context)
{
    struct call *call = context;
    struct error unused;
    size_t total = call->reply.length + length;
    if (total > MOST_REPLY_BYTES || !budget_hold(&call->charge, total, &unused))
        return 0;
    buffer_append(&call->reply, data, length);
    return length;
}

static void on_done(struct fetch *fetch, CURLcode result)
{
    struct call *call = CONTAINER_OF(fetch, struct call, peer.fetch);
    long status = 0;
    if (result == CURLE_OK)
        curl_easy_getinfo(fetch->easy, CURLINFO_RESPONSE_CODE, &status);
    call->status = (unsigned)status;
    call->timed_out = result == CURLE_OPERATION_TIMEDOUT;
    peer_drop(&call->peer);
    list_remove(&call->open);
    on_timer(&call->round->timer);
}

static struct call *add(struct round *round, struct node *node)
{
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){ .node = node, .round = round, .charge.account = round->account };
    list_init(&call->open);
    list_append(&round->calls, &call->link);
    return call;
}

static void start(struct call *call, struct slice body)
{
    struct fetch *fetch = &call->peer.fetch;
    peer_set_body(&call->peer, body);
    fetch_set(fetch, CURLOPT_TIMEOUT_MS, (long)PATIENCE_MS);
    fetch_set(fetch, CURLOPT_WRITEFUNCTION, on_reply);
    fetch_set(fetch, CURLOPT_WRITEDATA, call);
    fetch_start(fetch);
    call->round->pending++;
}

void round_poll(struct round *round, struct node *node, const char *target)
{
    struct call *call = add(round, node);
    if (node->url == NULL)
        return;
    peer_prepare(&call->peer, node, LEG_COPY, "GET", target, NULL, on_done);
    start(call, slice_of(""));
}

void round_copy(struct round *round, struct node *node, const struct request *request,
                const char *method, const char *target, struct slice body)
{
    struct call *call = add(round, node);
    if (round->withheld || !peer_is_worth_trying(node))
        return;
    peer_prepare(&call->peer, node, LEG_COPY, method, target, request, on_done);
    list_append(&open_calls, &call->open);
    start(call, body);
}

void round_ask_others(struct round *round, const char *target, const json_t *body)
{
    OWNED_STRING text = json_dumps(body, JSON_COMPACT);
    nodes_for_each (node)
        if (node != this_node)
            round_copy(round, node, NULL, "POST", target, slice_of(text != NULL ? text : ""));
}

bool round_check_whole(const struct round *round, struct error *err)
{
    return !round->withheld ||
           fail(err, ERROR_SERVER_FULL,
                "the server has too many questions open with other nodes; try again shortly");
}

json_t *call_parse(const struct call *call)
{
    struct slice text = buffer_slice(&call->reply);
    return call->status == 200 ? json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL) : NULL;
}
