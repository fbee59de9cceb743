/* Listing, downloading and deleting. Each is one job on a worker, with the session held. */
#include "server/session/files.h"
#include "base/hex.h"
#include "server/api/rest.h"
#include "server/routing/download.h"
#include "server/store/store.h"
#include "server/workspace/listing.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

struct task {
    struct job job;
    struct waiter settled;
    struct request *request;
    struct session *session;
    bool ok, recursive;
    struct error error;
    struct listing listing;
    char *cursor;
};

void files_download(struct request *request, struct session *session)
{
    download_start(request, session, false);
}

static void on_finished(struct request *request)
{
    struct task *task = request->context;
    session_release(task->session);
    listing_drop(&task->listing);
    free(task->cursor);
    free(task);
}

static struct task *new_task(struct request *request, struct session *session)
{
    struct task *task = request->context = xcalloc(1, sizeof *task);
    task->request = request;
    task->session = session_hold(session);
    request->finished = on_finished;
    return task;
}

static void remove_path(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->ok = workspace_remove(task->session->id, task->request->file_path, task->recursive,
                                &task->error) &&
               store_flush(&task->error);
}

static void on_settled(struct waiter *waiter, const struct error *err)
{
    struct task *task = CONTAINER_OF(waiter, struct task, settled);
    if (task->ok)
        reply_empty(task->request, 204);
    else
        reply_error(task->request, &task->error);
}

static void on_removed(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    if (task->ok)
        files_note_removal(task->session, request_actor(task->request), task->request->file_path);
    task->settled.done = on_settled;
    files_settle(task->session, &task->settled);
}

void files_delete(struct request *request, struct session *session)
{
    struct task *task = new_task(request, session);
    if (parameter_flag(request, "recursive", &task->recursive, &task->error))
        work_submit(LANE_FILES, &task->job, remove_path, on_removed);
    else
        reply_error(request, &task->error);
}

static void read_listing(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->ok = listing_read(&task->listing, task->session->id, &task->error);
}

/* A cursor is the last path in hex, because a path may be any bytes. */
static json_t *encode_cursor(const char *path)
{
    OWNED_STRING text = xcalloc(2 * strlen(path) + 1, 1);
    hex_encode(text, path, strlen(path));
    return json_string(text);
}

static bool decode_cursor(const char *text, char **path, struct error *err)
{
    if (text == NULL)
        return true;
    *path = xcalloc(strlen(text) / 2 + 1, 1);
    for (char *out = *path; text[0] != '\0'; text += 2) {
        if (hex_value(text[0]) < 0 || hex_value(text[1]) < 0)
            return fail(err, ERROR_INVALID_REQUEST,
                        "`cursor` must be the `next` of an earlier page");
        *out++ = (char)(hex_value(text[0]) << 4 | hex_value(text[1]));
    }
    return true;
}

static void on_listed(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    const struct listing *listing = &task->listing;
    if (!task->ok) {
        reply_error(task->request, &task->error);
        return;
    }
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->count; i++) {
        const struct listing_entry *entry = &listing->entries[i];
        json_array_append_new(entries, json_pack("{s:o, s:s, s:I, s:o}", "path",
                                                 fields_repaired_text(entry->path), "type",
                                                 entry->type, "size", (json_int_t)entry->size,
                                                 "modified_at", fields_time(entry->modified_ms)));
    }
    json_t *next =
        listing->has_more ? encode_cursor(listing->entries[listing->count - 1].path) : json_null();
    reply_json(task->request, 200, json_pack("{s:o, s:o}", "entries", entries, "next", next));
}

void files_list(struct request *request, struct session *session)
{
    struct task *task = new_task(request, session);
    int64_t most = 1000;
    if (!parameter_path(request, &task->error) ||
        !parameter_flag(request, "recursive", &task->recursive, &task->error) ||
        !parameter_whole(request, "limit", 1, 1000, &most, &task->error) ||
        !decode_cursor(query_get(&request->query, "cursor"), &task->cursor, &task->error)) {
        reply_error(request, &task->error);
        return;
    }
    task->listing = (struct listing){
        .folder = request->file_path,
        .glob = query_get(&request->query, "glob"),
        .after = task->cursor,
        .recursive = task->recursive,
        .most = (size_t)most,
    };
    work_submit(LANE_FILES, &task->job, read_listing, on_listed);
}
