#include "server/cluster/news.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/hex.h"
#include "base/log.h"
#include "server/cluster/names.h"
#include "server/cluster/share.h"
#include "server/http/reply.h"
#include "server/store/key_changes.h"

enum { POLL_MS = 1000, MOST_CHANGES = 200, RUN_DIGITS = 16 };

#define NEWS_SHAPE "{s:s, s:o, s:I, s:o, s:I}"

/* How far we have read holds for one run of a node, which may come back from a backup. */
struct poll {
    struct node *node;
    char run[RUN_DIGITS + 1];
    int64_t keys_serial, marks_serial;
    bool busy, has_ended_once, was_answered;

    struct round round;
    struct job job;
    json_t *changes;
    int64_t changes_serial;
    bool merged;
    struct error error;
};

static struct {
    char run[RUN_DIGITS + 1];
    struct timer timer;
    bool caught_up;
} news;

/* Telling */

void news_answer(struct request *request, struct session *session)
{
    struct error err;
    int64_t keys_serial = 0, marks_serial = 0;
    const char *run = query_get(&request->query, "run");
    bool goes_on = run != NULL && strcmp(run, news.run) == 0;
    OWNED_JSON changes = NULL;
    if ((goes_on && !(parameter_whole(request, "keys", 0, INT64_MAX, &keys_serial, &err) &&
                      parameter_whole(request, "marks", 0, INT64_MAX, &marks_serial, &err))) ||
        (changes = key_changes_after(&keys_serial, MOST_CHANGES, &err)) == NULL) {
        reply_error(request, &err);
        return;
    }
    json_t *marks = names_describe_marks(&marks_serial);
    // clang-format off
    reply_json(request, 200, json_pack(NEWS_SHAPE,
        "run", news.run,
        "keys", share_seal(changes),
        "keys_serial", (json_int_t)keys_serial,
        "marks", marks,
        "marks_serial", (json_int_t)marks_serial));
    // clang-format on
}

/* Asking */

static void ask(struct poll *poll);

static void end_poll(struct poll *poll)
{
    poll->busy = false;
    poll->has_ended_once = true;
}

static void merge(struct job *job)
{
    struct poll *poll = CONTAINER_OF(job, struct poll, job);
    poll->merged = key_changes_merge(poll->changes, &poll->error);
}

static void on_merged(struct job *job)
{
    struct poll *poll = CONTAINER_OF(job, struct poll, job);
    bool has_more = json_array_size(poll->changes) == MOST_CHANGES;
    json_decref(poll->changes);
    if (!poll->merged) {
        log_line("cannot store the keys of node %s: %s", poll->node->id, poll->error.message);
        poll->busy = false;
        return;
    }
    poll->keys_serial = poll->changes_serial;
    permit_sweep();
    if (has_more)
        ask(poll);
    else
        end_poll(poll);
}

static bool adopt(struct poll *poll, json_t *reply)
{
    struct node *node = poll->node;
    const char *run;
    json_int_t keys_serial, marks_serial;
    json_t *keys, *marks;
    if (json_unpack(reply, NEWS_SHAPE, "run", &run, "keys", &keys, "keys_serial", &keys_serial,
                    "marks", &marks, "marks_serial", &marks_serial) < 0)
        return false;
    json_t *changes = share_unseal(keys);
    if (changes == NULL)
        return false;

    bool is_new_run = strcmp(run, poll->run) != 0;
    if (is_new_run)
        poll->keys_serial = 0;
    snprintf(poll->run, sizeof poll->run, "%s", run);
    names_adopt_marks(node, marks, is_new_run);
    poll->marks_serial = marks_serial;
    if (json_array_size(changes) == 0) {
        end_poll(poll);
        return true;
    }
    poll->changes = json_incref(changes);
    poll->changes_serial = keys_serial;
    work_submit(LANE_STORE, &poll->job, merge, on_merged);
    return true;
}

static void report_down(const struct call *call)
{
    const struct node *node = call->node;
    struct slice reply = buffer_slice(&call->reply);
    if (call->status == 0)
        log_line("node %s is not answering at %s", node->id,
                 node->url != NULL ? node->url : "any address");
    else
        log_line("node %s gave no news, but %u %.*s", node->id, call->status,
                 (int)MIN(strcspn(reply.data, "\n"), 200), reply.data);
}

static void on_reply(struct round *round)
{
    struct poll *poll = CONTAINER_OF(round, struct poll, round);
    struct node *node = poll->node;
    const struct call *call = list_first(&round->calls, struct call, link);
    OWNED_JSON reply = call_parse(call);
    bool is_first = !poll->has_ended_once && !poll->was_answered;
    bool up = adopt(poll, reply);
    if (up && !poll->was_answered)
        log_line("node %s is up", node->id);
    else if (!up && (poll->was_answered || is_first))
        report_down(call);
    if (!up)
        end_poll(poll);
    poll->was_answered = up;
    node->silences = call->timed_out ? node->silences + 1 : 0;
    round_drop(round);
}

static void ask(struct poll *poll)
{
    OWNED_BUFFER target = { 0 };
    buffer_printf(&target,
                  "/cluster/v1/news?keys=%" PRId64 "&marks=%" PRId64 "&run=", poll->keys_serial,
                  poll->marks_serial);
    url_encode(&target, slice_of(poll->run), "");
    poll->busy = true;
    round_begin(&poll->round, NULL, ROOM_FOR_OURSELVES, on_reply);
    round_poll(&poll->round, poll->node, target.data);
}

static void on_due(struct timer *timer)
{
    timer_start(timer, POLL_MS, on_due);
    nodes_for_each (node) {
        if (node == this_node)
            continue;
        if (node->poll == NULL) {
            node->poll = xcalloc(1, sizeof *node->poll);
            node->poll->node = node;
        }
        if (!node->poll->busy)
            ask(node->poll);
    }
}

void news_start(void)
{
    random_hex(news.run, RUN_DIGITS);
    on_due(&news.timer);
}

bool cluster_has_caught_up(void)
{
    if (!news.caught_up)
        nodes_for_each (node)
            if (node != this_node && (node->poll == NULL || !node->poll->has_ended_once))
                return false;
    news.caught_up = true;
    return true;
}
