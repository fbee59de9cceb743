/* GET /v1/audit: a page, or as JSON lines all that there is, a page at a time. */
#include "server/audit/audit.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/api/rest.h"
#include "server/http/feed.h"
#include "server/http/headers.h"
#include "server/json/text.h"

#define LINES_TYPE "application/x-ndjson"

/* A page ends once it holds this much. */
#define PAGE_BYTES (512 * KIB)

struct task {
    struct audit_read read;
    struct request *request; /* For a page. Lines may outlast theirs, and have the feed. */
    struct feed feed;
    char *filters[5];
    bool as_lines, abandoned;
    struct charge charge;

    /* The worker's, during a read. */
    struct buffer text;
    int64_t wanted, last_id;
    bool is_full;
};

static void task_free(struct task *task)
{
    for (size_t i = 0; i < LENGTH(task->filters); i++)
        free(task->filters[i]);
    budget_set(&task->charge, 0);
    buffer_drop(&task->text);
    free(task);
}

/* Writing records */

static void put_field(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, ",\"%s\":", name);
    if (text[0] != '\0')
        jtext_quote(out, slice_of(text));
    else
        buffer_puts(out, "null");
}

static void put_record(struct buffer *out, const struct ledger_row *entry)
{
    char time[CLOCK_TEXT_BYTES];
    bool by_key = audit_is_key(entry->by);
    clock_format(entry->time_ms, time);
    buffer_printf(out, "{\"id\":\"%" PRId64 "\"", entry->id);
    put_field(out, "time", time);
    put_field(out, "tenant", entry->tenant);
    put_field(out, "actor", by_key ? "key" : entry->by);
    put_field(out, "key", by_key ? entry->by : "");
    put_field(out, "session", entry->session);
    put_field(out, "action", entry->action);
    put_field(out, "outcome", entry->outcome);
    put_field(out, "code_sha256", entry->code_sha256);
    buffer_printf(out, ",\"count\":%" PRId64 ",\"detail\":%s}", entry->count, entry->detail);
}

static bool take(struct ledger_search *search, const struct ledger_row *entry)
{
    struct task *task = CONTAINER_OF(search, struct task, read.search);
    task->is_full = task->wanted == 0 || task->text.length >= PAGE_BYTES;
    if (task->is_full)
        return false;
    buffer_puts(&task->text, !task->as_lines && task->last_id != 0 ? "," : "");
    put_record(&task->text, entry);
    buffer_puts(&task->text, task->as_lines ? "\n" : "");
    task->wanted--;
    task->last_id = entry->id;
    return true;
}

/* A page */

static void on_client_gone(struct request *request)
{
    struct task *task = request->context;
    task->abandoned = true;
}

static void on_page_read(struct audit_read *read, const struct error *err)
{
    struct task *task = CONTAINER_OF(read, struct task, read);
    if (err == NULL && !read->search.at_end && !task->is_full && !task->abandoned) {
        audit_read(read);
        return;
    }
    if (task->is_full)
        buffer_printf(&task->text, "],\"next\":\"%" PRId64 "\"}", task->last_id);
    else
        buffer_puts(&task->text, "],\"next\":null}");
    task->request->client_gone = NULL;
    if (err != NULL)
        reply_error(task->request, err);
    else
        reply_json_text(task->request, 200, &task->text);
    task_free(task);
}

static void start_page(struct task *task, struct request *request)
{
    task->request = request;
    task->read.done = on_page_read;
    request->context = task;
    request->client_gone = on_client_gone;
    buffer_puts(&task->text, "{\"records\":[");
    audit_read(&task->read);
}

/* Lines */

static void on_lines_read(struct audit_read *read, const struct error *err)
{
    struct task *task = CONTAINER_OF(read, struct task, read);
    if (err != NULL)
        log_line("cannot read the audit trail: %s", err->message);
    buffer_add(&task->feed.out, buffer_slice(&task->text));
    buffer_drop(&task->text);
    task->feed.aborted = err != NULL;
    task->feed.ended = read->search.at_end || task->wanted == 0;
    feed_resume(&task->feed);
}

static void on_refill(struct feed *feed)
{
    feed_pause(feed);
    audit_read(&CONTAINER_OF(feed, struct task, feed)->read);
}

static void on_closed(struct feed *feed)
{
    task_free(CONTAINER_OF(feed, struct task, feed));
}

static void start_lines(struct task *task, struct request *request)
{
    task->read.done = on_lines_read;
    task->feed = (struct feed){ .refill = on_refill, .closed = on_closed };
    feed_start(&task->feed, request, LINES_TYPE);
}

/* The request */

static bool read_format(const struct request *request, bool *as_lines, struct error *err)
{
    const char *format = query_get(&request->query, "format");
    if (format == NULL) {
        *as_lines = request_header_has(request, "Accept", LINES_TYPE) ||
                    request_header_has(request, "Accept", "application/jsonl");
        return true;
    }
    *as_lines = strcmp(format, "jsonl") == 0;
    return *as_lines || strcmp(format, "json") == 0 ||
           fail(err, ERROR_INVALID_REQUEST, "`format` must be json or jsonl");
}

static bool read_time(const struct request *request, const char *name, int64_t *out,
                      struct error *err)
{
    const char *text = query_get(&request->query, name);
    return text == NULL || clock_parse(text, out) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`%s` must be a time such as 2030-01-31T12:00:00Z; in a zone, write + as %%2B",
                name);
}

/* An empty one is the start, so that a script's first round is like the rest. */
static bool read_cursor(const struct request *request, int64_t *out, struct error *err)
{
    const char *text = query_get(&request->query, "cursor");
    return text == NULL || text[0] == '\0' ||
           parameter_whole(request, "cursor", 0, INT64_MAX, out, err) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`cursor` must be the `id` of a record, or the `next` of an earlier page");
}

static bool read_filters(const struct request *request, struct task *task, struct error *err)
{
    static const char *const names[] = { "tenant", "session", "key", "action", "outcome" };
    struct ledger_search *search = &task->read.search;
    const char **filters[] = { &search->tenant, &search->session, &search->by, &search->action,
                               &search->outcome };
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *given = query_get(&request->query, names[i]);
        *filters[i] = task->filters[i] = given != NULL ? xstrdup(given) : NULL;
    }
    if (request_by_admin(request))
        return true;
    if (search->tenant == NULL)
        search->tenant = task->filters[0] = xstrdup(request->tenant);
    return strcmp(search->tenant, request->tenant) == 0 ||
           fail(err, ERROR_FORBIDDEN, "only the admin key may read another tenant's records");
}

static bool read_request(const struct request *request, struct task *task, struct error *err)
{
    struct ledger_search *search = &task->read.search;
    if (!read_format(request, &task->as_lines, err))
        return false;
    task->wanted = task->as_lines ? INT64_MAX : 100;
    return parameter_whole(request, "limit", 1, task->as_lines ? INT32_MAX : 1000, &task->wanted,
                           err) &&
           read_cursor(request, &search->after_id, err) &&
           read_time(request, "since", &search->since_ms, err) &&
           read_time(request, "until", &search->until_ms, err) && read_filters(request, task, err);
}

void audit_list(struct request *request, struct session *session)
{
    struct error err;
    struct task *task = xcalloc(1, sizeof *task);
    task->read.search = (struct ledger_search){ .until_ms = INT64_MAX, .take = take };
    task->charge.account = request->charge.account;
    if (!read_request(request, task, &err) || !budget_hold(&task->charge, PAGE_BYTES, &err)) {
        reply_error(request, &err);
        task_free(task);
    } else if (task->as_lines) {
        start_lines(task, request);
    } else {
        start_page(task, request);
    }
}
