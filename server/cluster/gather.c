/*
 * A page of a list that covers the cluster. Serials follow the clock, so the nodes' own pages can
 * be merged by them. Two nodes may have the same one, so a cursor is SERIAL.NODE.
 */
#include <inttypes.h>

#include "server/cluster/cluster.h"
#include "server/cluster/round.h"
#include "server/http/reply.h"

#define MISSING_HEADER "Warmcell-Unavailable-Nodes"

struct gathering {
    struct request *request;
    const struct list_shape *shape;
    bool descending;
    int64_t limit;
    struct round round;
    struct job job;

    json_t *items, *missing;
    char *next;
};

/* A node's part */

void cluster_mark_item(const struct request *request, json_t *item, int64_t serial)
{
    if (request->leg == LEG_COPY)
        json_object_set_new(item, "serial", json_integer(serial));
}

bool cluster_reply_part(struct request *request, json_t *items, bool has_more)
{
    if (request->leg != LEG_COPY)
        return false;
    reply_json(request, 200, json_pack("{s:o, s:b}", "items", items, "more", has_more));
    return true;
}

/* Merging, on a worker */

struct part {
    const char *node;
    json_t *reply, *items;
    int has_more;
    size_t taken;
};

static json_int_t next_serial(const struct part *part)
{
    return json_integer_value(json_object_get(json_array_get(part->items, part->taken), "serial"));
}

static bool is_used_up(const struct part *part)
{
    return part->taken == json_array_size(part->items);
}

static bool goes_before(const struct part *a, const struct part *b, bool descending)
{
    if (next_serial(a) == next_serial(b))
        return strcmp(a->node, b->node) < 0;
    return (next_serial(a) < next_serial(b)) != descending;
}

static struct part *next_part(struct part *parts, size_t count, bool descending)
{
    struct part *next = NULL;
    for (struct part *part = parts; part < parts + count; part++)
        if (!is_used_up(part) && (next == NULL || goes_before(part, next, descending)))
            next = part;
    return next;
}

static void fill_page(struct gathering *gathering, struct part *parts, size_t count)
{
    size_t bytes = 0;
    for (struct part *part; (part = next_part(parts, count, gathering->descending)) != NULL;) {
        json_int_t serial = next_serial(part);
        json_t *item = json_array_get(part->items, part->taken++);
        json_object_del(item, "serial");
        json_array_append(gathering->items, item);
        if (gathering->shape->cursor == NULL)
            continue;

        /* What a node has left unsent may come before all else that we have. */
        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
        bool is_full = json_array_size(gathering->items) == (size_t)gathering->limit || bytes > MIB;
        if ((is_used_up(part) && part->has_more) ||
            (is_full && next_part(parts, count, gathering->descending) != NULL)) {
            gathering->next = xasprintf("%" JSON_INTEGER_FORMAT ".%s", serial, part->node);
            return;
        }
    }
}

static void merge(struct job *job)
{
    struct gathering *gathering = CONTAINER_OF(job, struct gathering, job);
    struct part parts[NODES_MOST];
    size_t count = 0;
    gathering->items = json_array();
    gathering->missing = json_array();
    calls_for_each (call, &gathering->round) {
        struct part *part = &parts[count++];
        *part = (struct part){ call->node->id, call_parse(call) };
        if (json_unpack(part->reply, "{s:o, s:b}", "items", &part->items, "more", &part->has_more))
            json_array_append_new(gathering->missing, json_string(part->node));
    }
    fill_page(gathering, parts, count);
    for (size_t i = 0; i < count; i++)
        json_decref(parts[i].reply);
}

/* Asking */

static void finish(struct gathering *gathering)
{
    round_drop(&gathering->round);
    json_decref(gathering->items);
    json_decref(gathering->missing);
    free(gathering->next);
    free(gathering);
}

static void on_merged(struct job *job)
{
    struct gathering *gathering = CONTAINER_OF(job, struct gathering, job);
    OWNED_BUFFER ids = { 0 };
    for (size_t i = 0; i < json_array_size(gathering->missing); i++)
        buffer_printf(&ids, "%s%s", i > 0 ? ", " : "",
                      json_string_value(json_array_get(gathering->missing, i)));
    gathering->shape->reply(gathering->request, gathering->items, gathering->next,
                            gathering->missing);
    if (ids.length > 0)
        reply_add_header(gathering->request, MISSING_HEADER, ids.data);
    finish(gathering);
}

/* If we have found fault with the request ourselves, that is the answer. */
static void on_parts(struct round *round)
{
    struct gathering *gathering = CONTAINER_OF(round, struct gathering, round);
    struct error err;
    struct call *refusal = NULL;
    calls_for_each (call, round)
        if (call->node == this_node && call->status / 100 == 4)
            refusal = call;
    if (refusal != NULL) {
        reply_json_text(gathering->request, refusal->status, &refusal->reply);
        finish(gathering);
    } else if (!round_check_whole(round, &err)) {
        reply_error(gathering->request, &err);
        finish(gathering);
    } else {
        work_submit(LANE_JSON, &gathering->job, merge, on_merged);
    }
}

/* Anything that is no cursor of ours is left for the handler to judge. */
static void put_cursor(struct buffer *out, const char *cursor, const struct node *node,
                       bool descending)
{
    char *end;
    int64_t serial = strtoll(cursor, &end, 10);
    if (*end != '.' || serial <= 1 || serial == INT64_MAX)
        url_encode(out, slice_of(cursor), "");
    else if (strcmp(node->id, end + 1) <= 0)
        buffer_printf(out, "%" PRId64, serial);
    else
        buffer_printf(out, "%" PRId64, descending ? serial + 1 : serial - 1);
}

static void ask_for_part(struct gathering *gathering, struct node *node)
{
    const struct request *request = gathering->request;
    const char *cursor = gathering->shape->cursor;
    OWNED_BUFFER target = { 0 };
    buffer_add(&target, request->path);
    for (size_t i = 0; i < request->query.count; i++) {
        const struct parameter *parameter = &request->query.parameters[i];
        buffer_puts(&target, i == 0 ? "?" : "&");
        url_encode(&target, slice_of(parameter->name), "");
        buffer_puts(&target, "=");
        if (cursor != NULL && strcmp(parameter->name, cursor) == 0)
            put_cursor(&target, parameter->value, node, gathering->descending);
        else
            url_encode(&target, slice_of(parameter->value), "");
    }
    round_copy(&gathering->round, node, request, "GET", target.data, slice_of(""));
}

bool cluster_gather(struct request *request, const struct list_shape *shape, bool descending)
{
    struct error unused;
    if (request->leg == LEG_COPY || request->permit.session[0] != '\0' ||
        cluster_node_is_chosen(request))
        return false;
    struct gathering *gathering = xcalloc(1, sizeof *gathering);
    *gathering = (struct gathering){ request, shape, descending, shape->usual_limit };
    parameter_whole(request, "limit", 1, INT64_MAX, &gathering->limit, &unused);
    round_begin(&gathering->round, request->charge.account, ROOM_FOR_TENANTS, on_parts);
    nodes_for_each (node)
        ask_for_part(gathering, node);
    return true;
}
