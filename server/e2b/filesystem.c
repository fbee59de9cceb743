/* The service filesystem.Filesystem, except for its watchers. Each call holds the session. */
#include <sys/param.h>

#include "base/clock.h"
#include "server/e2b/access.h"
#include "server/e2b/connect.h"
#include "server/e2b/files.h"
#include "server/e2b/files_entry.h"
#include "server/session/files.h"
#include "server/store/store.h"
#include "server/workspace/entry.h"
#include "server/workspace/listing.h"
#include "server/workspace/path.h"
#include "server/workspace/resolve.h"
#include "server/workspace/workspace.h"

enum { PAGE_ENTRIES = 4096, STEP_US = 20000 };
#define MAX_LISTING_BYTES (64 * MIB)

struct place {
    char *clean, *path; /* As the client means it, and the normal path that that leads to. */
};

struct call {
    struct job job;
    struct waiter waiter;
    struct request *request;
    struct session *session;
    struct place place, destination;
    struct buffer reply;
    bool ok, abandoned;
    struct error error;

    job_handler *change; /* One that may make folders. */
    bool has_room, existed;
    int64_t folders_made;

    int64_t listed;
    struct listing page;
    size_t next; /* In the page. */
};

bool filesystem_read_path(const struct request *request, const char *field, char **out,
                          struct error *err)
{
    const char *written = "";
    return fields_text(&(struct fields){ request->json, "", err }, field, &written) &&
           resolve_clean(written, out, err);
}

void filesystem_reply_error(struct request *request, const struct error *err)
{
    struct error blamed = *err;
    if (blamed.kind == ERROR_CONFLICT)
        blamed.kind = ERROR_INVALID_PATH;
    reply_error(request, &blamed);
}

/* What all calls share */

static void on_client_gone(struct request *request)
{
    struct call *call = request->context;
    call->abandoned = true;
}

static struct call *new_call(struct request *request, struct session *session, const char *field)
{
    struct call *call = request->context = xcalloc(1, sizeof *call);
    call->request = request;
    call->session = session_hold(session);
    call->ok = filesystem_read_path(request, field, &call->place.clean, &call->error);
    request->client_gone = on_client_gone;
    return call;
}

static void finish(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->request->client_gone = NULL;
    if (!call->ok)
        filesystem_reply_error(call->request, &call->error);
    else if (call->existed)
        connect_reply_exists(call->request, "the folder exists already");
    else
        reply_json_text(call->request, 200, &call->reply);
    session_release(call->session);
    listing_drop(&call->page);
    buffer_drop(&call->reply);
    free(call->place.clean);
    free(call->place.path);
    free(call->destination.clean);
    free(call->destination.path);
    free(call);
}

static void submit(struct call *call, job_handler *run, job_handler *done)
{
    if (call->ok)
        work_submit(LANE_FILES, &call->job, run, done);
    else
        finish(&call->job);
}

static bool locate(struct call *call, struct place *place, enum last_link last)
{
    return resolve_links(call->session->id, place->clean, last, &place->path, &call->error);
}

static bool put_entry(struct call *call, const struct place *place)
{
    buffer_puts(&call->reply, "{\"entry\":");
    bool ok =
        files_put_entry(&call->reply, call->session->id, place->path, place->clean, &call->error);
    buffer_puts(&call->reply, "}");
    return ok;
}

/* Stat */

static void run_stat(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok = locate(call, &call->place, KEEP_LAST_LINK) && put_entry(call, &call->place);
}

static void stat_entry(struct request *request, struct session *session)
{
    submit(new_call(request, session, "path"), run_stat, finish);
}

/* ListDir, in short steps, so that the reply is charged for as it grows */

static bool read_page(struct call *call)
{
    call->page.folder = call->place.path;
    call->next = 0;
    return listing_turn_page(&call->page, call->session->id, &call->error);
}

/* One that has gone meanwhile is left out. */
static void put_listed(struct call *call, const char *path)
{
    struct error unused;
    size_t length = call->reply.length;
    OWNED_STRING clean = path_join(call->place.clean, path_within(call->place.path, path));
    buffer_puts(&call->reply, call->listed > 0 ? "," : "");
    if (files_put_entry(&call->reply, call->session->id, path, clean, &unused))
        call->listed++;
    else
        buffer_truncate(&call->reply, length);
}

static void run_list(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok = (call->place.path != NULL || locate(call, &call->place, FOLLOW_LAST_LINK)) &&
               (call->next < call->page.count || read_page(call));
    int64_t until_us = clock_now_us() + STEP_US;
    while (call->ok && call->next < call->page.count && clock_now_us() < until_us)
        put_listed(call, call->page.entries[call->next++].path);
}

static bool check_listing(struct call *call, struct error *err)
{
    if (call->abandoned)
        return fail(err, ERROR_UNAVAILABLE, "the client has gone");
    if (call->reply.length > MAX_LISTING_BYTES)
        return fail(err, ERROR_TOO_LARGE,
                    "the listing would be over %zu MiB; list a smaller folder, or less deeply",
                    MAX_LISTING_BYTES / MIB);
    return session_check_open(call->session, err) &&
           budget_hold(&call->request->charge, call->reply.length, err);
}

static void on_listed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok = call->ok && check_listing(call, &call->error);
    if (call->next < call->page.count || call->page.has_more) {
        submit(call, run_list, on_listed);
        return;
    }
    buffer_puts(&call->reply, "]}");
    finish(job);
}

static void list_folder(struct request *request, struct session *session)
{
    struct call *call = new_call(request, session, "path");
    int64_t depth = 0;
    call->ok = call->ok && fields_whole(&(struct fields){ request->json, "", &call->error },
                                        "depth", 0, UINT32_MAX, &depth);
    call->page = (struct listing){ .recursive = depth > 1,
                                   .most_depth = (int)MIN(depth, TREE_MAX_DEPTH),
                                   .most = PAGE_ENTRIES };
    buffer_puts(&call->reply, "{\"entries\":[");
    submit(call, run_list, on_listed);
}

/* MakeDir and Move */

static void on_changed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    files_count_folders(call->session, call->folders_made);
    if (call->ok && !call->existed)
        files_announce(call->session, call->place.path);
    if (call->ok && call->destination.path != NULL) {
        trail_note(call->session, request_actor(call->request), "file.move",
                   json_pack("{s:o, s:o}", "path", fields_repaired_text(call->place.path), "to",
                             fields_repaired_text(call->destination.path)));
        files_announce(call->session, call->destination.path);
    }
    finish(job);
}

static void on_room_known(struct waiter *waiter, const struct error *err)
{
    struct call *call = CONTAINER_OF(waiter, struct call, waiter);
    call->has_room = files_have_room(call->session);
    submit(call, call->change, on_changed);
}

static void submit_change(struct call *call, job_handler *change)
{
    call->change = change;
    call->waiter.done = on_room_known;
    if (call->ok && disk_unsure(call->session, 0))
        disk_count(call->session, &call->waiter);
    else
        on_room_known(&call->waiter, NULL);
}

static int64_t *allowance(struct call *call)
{
    return call->has_room ? &call->folders_made : NULL;
}

static void run_make(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok =
        locate(call, &call->place, FOLLOW_LAST_LINK) && store_flush(&call->error) &&
        entry_make_folder(call->session->id, call->place.path, allowance(call), &call->error) &&
        put_entry(call, &call->place);
    call->existed = call->folders_made == 0;
}

static void make_folder(struct request *request, struct session *session)
{
    submit_change(new_call(request, session, "path"), run_make);
}

static void run_move(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok = locate(call, &call->place, KEEP_LAST_LINK) &&
               locate(call, &call->destination, KEEP_LAST_LINK) && store_flush(&call->error) &&
               entry_move(call->session->id, call->place.path, call->destination.path,
                          allowance(call), &call->error) &&
               put_entry(call, &call->destination);
}

static void move_entry(struct request *request, struct session *session)
{
    struct call *call = new_call(request, session, "source");
    call->ok = call->ok &&
               filesystem_read_path(request, "destination", &call->destination.clean, &call->error);
    submit_change(call, run_move);
}

/* Remove */

static void run_remove(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    call->ok = locate(call, &call->place, KEEP_LAST_LINK) &&
               workspace_remove(call->session->id, call->place.path, true, &call->error) &&
               store_flush(&call->error);
}

static void on_settled(struct waiter *waiter, const struct error *err)
{
    finish(&CONTAINER_OF(waiter, struct call, waiter)->job);
}

static void on_removed(struct job *job)
{
    struct call *call = CONTAINER_OF(job, struct call, job);
    if (call->ok)
        files_note_removal(call->session, request_actor(call->request), call->place.path);
    call->ok = call->ok || call->error.kind == ERROR_FILE_NOT_FOUND;
    buffer_puts(&call->reply, "{}");
    call->waiter.done = on_settled;
    files_settle(call->session, &call->waiter);
}

static void remove_entry(struct request *request, struct session *session)
{
    submit(new_call(request, session, "path"), run_remove, on_removed);
}

#define SERVICE "/filesystem.Filesystem/"

// clang-format off
static const struct route routes[] = {
    { "POST", SERVICE "Stat",             stat_entry,   ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "ListDir",          list_folder,  ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "MakeDir",          make_folder,  ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "Move",             move_entry,   ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "Remove",           remove_entry, ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "WatchDir",         watch_stream, ACCESS_SESSION, BODY_STREAM, NULL },
    { "POST", SERVICE "CreateWatcher",    watch_create, ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "GetWatcherEvents", watch_poll,   ACCESS_SESSION, BODY_JSON,   NULL },
    { "POST", SERVICE "RemoveWatcher",    watch_remove, ACCESS_SESSION, BODY_JSON,   NULL },
    { 0 },
};
// clang-format on

const struct door e2b_filesystem_door = {
    .routes = routes,
    .admit = access_admit,
    .find = access_find,
    .guard = connect_guard,
    .refuse = connect_refuse,
    .lenient = true,
};
