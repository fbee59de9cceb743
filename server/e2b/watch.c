/* E2B's two ways to watch a folder: a stream, and a watcher that the client asks now and then. */
#include "base/hex.h"
#include "server/e2b/connect.h"
#include "server/e2b/files.h"
#include "server/e2b/files_entry.h"
#include "server/e2b/sandbox.h"
#include "server/http/reply.h"
#include "server/json/text.h"
#include "server/routing/later.h"
#include "server/workspace/watcher.h"

enum { ID_DIGITS = 32 };

struct folder_watch {
    struct session *session;
    struct watcher *watcher; /* NULL once it is over. */
    struct watcher_owner owner;
    struct request *request; /* Until it is watching. */
    struct waiter ready;
    struct event_reader reader; /* To hear of the session's end. */
    struct timer check;

    bool streams;
    struct connect_stream stream;

    struct list node; /* Of one that is asked. */
    char id[ID_DIGITS + 1];
};

static struct list asked = { &asked, &asked };

/* Changes, one to a line */

static void describe_with(struct buffer *out, const struct watcher_change *change, bool entry)
{
    static const char *const types[] = {
        [FILE_CREATED] = "CREATE", [FILE_WRITTEN] = "WRITE", [FILE_REMOVED] = "REMOVE",
        [FILE_RENAMED] = "RENAME", [FILE_TOUCHED] = "CHMOD",
    };
    struct error unused;
    buffer_printf(out, "{\"type\":\"EVENT_TYPE_%s\",\"name\":", types[change->kind]);
    jtext_quote(out, slice_of(change->name[0] != '\0' ? change->name : "."));
    size_t length = out->length;
    buffer_puts(out, ",\"entry\":");
    if (!entry || change->kind == FILE_REMOVED || change->kind == FILE_RENAMED ||
        !files_put_entry(out, change->session, change->path, change->clean_path, &unused))
        buffer_truncate(out, length);
    buffer_puts(out, "}\n");
}

static void describe_briefly(struct buffer *out, const struct watcher_change *change)
{
    describe_with(out, change, false);
}

static void describe_fully(struct buffer *out, const struct watcher_change *change)
{
    describe_with(out, change, true);
}

/* The end */

static void stop(struct folder_watch *watch, struct waiter *waiter)
{
    if (watch->watcher == NULL)
        return;
    watcher_stop(watch->watcher, waiter);
    watch->watcher = NULL;
    list_remove(&watch->node);
    timer_stop(&watch->check);
    events_unsubscribe(&watch->session->events, &watch->reader);
    session_unref(watch->session);
}

static void destroy(struct folder_watch *watch, struct waiter *waiter)
{
    stop(watch, waiter);
    free(watch);
}

/* Linux has only so many watches, and thousands of sandboxes may be paused. */
static bool check_running(const struct session *session, struct error *err)
{
    return session_check_open(session, err) &&
           (!sandbox_is_paused(session) ||
            fail(err, ERROR_SESSION_NOT_FOUND, "it has been paused"));
}

static void on_check(struct timer *timer)
{
    struct folder_watch *watch = CONTAINER_OF(timer, struct folder_watch, check);
    struct error err;
    for (struct event *event;
         (event = events_read(&watch->session->events, &watch->reader)) != NULL;)
        event_unref(event);
    if (check_running(watch->session, &err))
        return;
    if (watch->streams) {
        connect_end(&watch->stream, &err);
        stop(watch, NULL);
    } else {
        destroy(watch, NULL);
    }
}

static void on_session_event(struct event_reader *reader)
{
    timer_start(&CONTAINER_OF(reader, struct folder_watch, reader)->check, 0, on_check);
}

/* A stream */

static void refill(struct connect_stream *stream)
{
    struct folder_watch *watch = CONTAINER_OF(stream, struct folder_watch, stream);
    struct error err;
    OWNED_BUFFER changes = { 0 };
    OWNED_BUFFER message = { 0 };
    if (!watcher_take(watch->watcher, &changes, &err)) {
        connect_end(stream, &err);
        stop(watch, NULL);
    }
    for (struct slice lines = buffer_slice(&changes); lines.length > 0;) {
        buffer_truncate(&message, 0);
        buffer_puts(&message, "{\"filesystem\":");
        buffer_add(&message, slice_split(&lines, '\n'));
        buffer_puts(&message, "}");
        connect_send_text(stream, buffer_slice(&message));
    }
}

static void on_closed(struct connect_stream *stream)
{
    destroy(CONTAINER_OF(stream, struct folder_watch, stream), NULL);
}

static void on_news(struct watcher_owner *owner)
{
    feed_wake(&CONTAINER_OF(owner, struct folder_watch, owner)->stream.feed);
}

/* The start */

static void on_ready(struct waiter *waiter, const struct error *unused)
{
    struct folder_watch *watch = CONTAINER_OF(waiter, struct folder_watch, ready);
    struct events *events = &watch->session->events;
    struct error err;
    if (!check_running(watch->session, &err) || !watcher_check(watch->watcher, &err)) {
        filesystem_reply_error(watch->request, &err);
        destroy(watch, NULL);
        return;
    }
    watch->reader.wake = on_session_event;
    events_subscribe(events, &watch->reader, events->last_id);
    if (watch->streams) {
        watch->stream = (struct connect_stream){ .refill = refill,
                                                 .closed = on_closed,
                                                 .keepalive = "{\"keepalive\":{}}" };
        connect_start(&watch->stream, watch->request);
        connect_send_text(&watch->stream, slice_of("{\"start\":{}}"));
    } else {
        random_hex(watch->id, ID_DIGITS);
        list_append(&asked, &watch->node);
        reply_json(watch->request, 200, json_pack("{s:s}", "watcherId", watch->id));
    }
    watch->request = NULL;
}

static void begin(struct request *request, struct session *session, bool streams)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    OWNED_STRING folder = NULL;
    bool recursive = false, entries = false;
    struct folder_watch *watch = xcalloc(1, sizeof *watch);
    if (filesystem_read_path(request, "path", &folder, &err) &&
        fields_flag(&fields, "recursive", &recursive) &&
        fields_flag(&fields, "includeEntry", &entries)) {
        const struct watcher_plan plan = { session->id, folder, recursive, request->charge.account,
                                           entries ? describe_fully : describe_briefly };
        watch->watcher = watcher_start(&plan, &watch->owner, &err);
    }
    if (watch->watcher == NULL) {
        reply_error(request, &err);
        free(watch);
        return;
    }
    watch->session = session_ref(session);
    watch->owner.news = on_news;
    watch->request = request;
    watch->streams = streams;
    watch->ready.done = on_ready;
    list_init(&watch->node);
    list_init(&watch->reader.node);
    watcher_catch_up(watch->watcher, &watch->ready);
}

void watch_stream(struct request *request, struct session *session)
{
    begin(request, session, true);
}

void watch_create(struct request *request, struct session *session)
{
    begin(request, session, false);
}

/* Asking */

struct question {
    struct waiter waiter;
    struct request *request;
    char id[ID_DIGITS + 1];
};

static struct folder_watch *find_watch(struct request *request, const char *id)
{
    list_for_each (watch, &asked, struct folder_watch, node)
        if (strcmp(watch->id, id) == 0 && strcmp(watch->session->id, request->id) == 0)
            return watch;
    reply_failure(request, ERROR_FILE_NOT_FOUND,
                  "the sandbox has no such watcher; a pause or a restart of the server ends them");
    return NULL;
}

/* Replies itself if there is none. */
static struct folder_watch *find_named(struct request *request)
{
    struct error err;
    const char *id = "";
    if (fields_text(&(struct fields){ request->json, "", &err }, "watcherId", &id))
        return find_watch(request, id);
    reply_error(request, &err);
    return NULL;
}

static void reply_changes(struct request *request, struct watcher *watcher)
{
    struct error err;
    OWNED_BUFFER changes = { 0 };
    OWNED_BUFFER reply = { 0 };
    if (!watcher_take(watcher, &changes, &err)) {
        reply_error(request, &err);
        return;
    }
    buffer_puts(&reply, "{\"events\":[");
    for (struct slice lines = buffer_slice(&changes); lines.length > 0;) {
        buffer_add(&reply, slice_split(&lines, '\n'));
        buffer_puts(&reply, lines.length > 0 ? "," : "");
    }
    buffer_puts(&reply, "]}");
    reply_json_text(request, 200, &reply);
}

/* The watch may have ended meanwhile. */
static void on_caught_up(struct waiter *waiter, const struct error *unused)
{
    struct question *question = CONTAINER_OF(waiter, struct question, waiter);
    const struct folder_watch *watch = find_watch(question->request, question->id);
    if (watch != NULL)
        reply_changes(question->request, watch->watcher);
    free(question);
}

void watch_poll(struct request *request, struct session *session)
{
    const struct folder_watch *watch = find_named(request);
    if (watch == NULL)
        return;
    struct question *question = xcalloc(1, sizeof *question);
    *question = (struct question){ .waiter.done = on_caught_up, .request = request };
    memcpy(question->id, watch->id, sizeof question->id);
    watcher_catch_up(watch->watcher, &question->waiter);
}

void watch_remove(struct request *request, struct session *session)
{
    struct folder_watch *watch = find_named(request);
    if (watch != NULL)
        destroy(watch, later_reply(request, NULL, json_object()));
}
