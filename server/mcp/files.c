/* The tools that read, write and list files. They need no sandbox, so they wake no session. */
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/json/base64.h"
#include "server/mcp/call.h"
#include "server/mcp/image.h"
#include "server/mcp/lines.h"
#include "server/session/transfer.h"
#include "server/workspace/listing.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

enum {
    DEFAULT_LINES = 500,
    MOST_ENTRIES = 500,
    MOST_LISTING_BYTES = 48 * KIB,
    PIECE_BYTES = 32 * KIB
};

/* One job on a worker, which has the call's text to itself meanwhile. */
struct task {
    struct job job;
    struct call *call;
    json_t *arguments; /* What the rest borrows from. */
    char *path;
    int64_t first_line, most_lines;
    struct slice content; /* What the transfer has yet to take. */
    struct transfer *transfer;
    struct transfer_owner owner;
    struct listing listing;
    bool ok;
    struct error error;
};

static void finish(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct call *call = task->call;
    if (task->ok && budget_hold(&call->charge, call->image_bytes, &task->error))
        call_finish(call, NULL);
    else
        call_fail(call, &task->error);
    json_decref(task->arguments);
    listing_drop(&task->listing);
    free(task->path);
    free(task);
}

/* Sets `ok` if the path is. Points *arguments' errors at the task's. */
static struct task *new_task(struct call *call, struct fields *arguments, bool needs_path)
{
    struct task *task = xcalloc(1, sizeof *task);
    const char *written = "";
    *task = (struct task){ .call = call, .arguments = json_incref(arguments->object) };
    arguments->err = &task->error;
    task->ok =
        fields_text(arguments, "path", &written) &&
        path_normalize(slice_of(written), &task->path, &task->error) &&
        (!needs_path || task->path[0] != '\0' ||
         fail(&task->error, ERROR_INVALID_PATH, "`path` must name a file; list_files shows them"));
    return task;
}

static void submit_if_ok(struct task *task, job_handler *run, job_handler *done)
{
    if (task->ok)
        work_submit(LANE_FILES, &task->job, run, done);
    else
        finish(&task->job);
}

/* Reading */

static bool is_image(int fd)
{
    char start[IMAGE_START_BYTES];
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           image_type((struct slice){ start, sizeof start }) != NULL;
}

static bool attach_image(struct call *call, int fd, size_t size)
{
    OWNED_BUFFER bytes = { 0 };
    if (size > CALL_MOST_IMAGE_BYTES || !fd_read_all(fd, buffer_reserve(&bytes, size), size))
        return false;
    OWNED_BUFFER encoded = { 0 };
    base64_append(&encoded, (struct slice){ bytes.data, size });
    return call_attach_image(call, buffer_slice(&encoded));
}

static bool read_image(struct task *task, int fd, size_t size)
{
    if (!attach_image(task->call, fd, size))
        return fail(&task->error, ERROR_TOO_LARGE,
                    "the image is too large to show; make a smaller copy with run_python");
    call_attach_link(task->call, task->path, size);
    return true;
}

static void run_read(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct stat status;
    OWNED_FD fd = workspace_open_file(task->call->session->id, task->path, &status, &task->error);
    task->ok = fd >= 0 && (is_image(fd) ? read_image(task, fd, (size_t)status.st_size)
                                        : lines_read(fd, task->first_line, task->most_lines,
                                                     &task->call->text, &task->error));
}

static void on_read(struct job *job)
{
    const struct task *task = CONTAINER_OF(job, struct task, job);
    if (task->ok)
        trail_file(task->call->session, task->call->by, "file.download", task->path, -1);
    finish(job);
}

void file_read_tool(struct call *call, const struct fields *given)
{
    struct fields arguments = *given;
    struct task *task = new_task(call, &arguments, true);
    task->first_line = 1;
    task->most_lines = DEFAULT_LINES;
    task->ok = task->ok &&
               fields_whole(&arguments, "start_line", 1, INT32_MAX, &task->first_line) &&
               fields_whole(&arguments, "max_lines", 1, INT32_MAX, &task->most_lines);
    submit_if_ok(task, run_read, on_read);
}

/* Writing */

static void send_content(struct transfer_owner *owner)
{
    struct task *task = CONTAINER_OF(owner, struct task, owner);
    while (task->content.length > 0) {
        struct slice piece = { task->content.data, MIN(task->content.length, PIECE_BYTES) };
        if (!transfer_add(task->transfer, piece))
            return;
        task->content = slice_from(task->content, piece.length);
    }
    transfer_end(task->transfer);
}

static void on_written(struct transfer_owner *owner, const struct transfer_result *result,
                       const struct error *err)
{
    struct task *task = CONTAINER_OF(owner, struct task, owner);
    task->ok = err == NULL;
    if (task->ok) {
        buffer_puts(&task->call->text, "Wrote ");
        call_attach_link(task->call, task->path, result->size);
    } else {
        task->error = *err;
    }
    finish(&task->job);
}

void file_write_tool(struct call *call, const struct fields *given)
{
    struct fields arguments = *given;
    struct task *task = new_task(call, &arguments, true);
    const json_t *content = json_object_get(arguments.object, "content");
    task->content = fields_bytes(content);
    task->ok = task->ok &&
               (json_is_string(content) || fail(&task->error, ERROR_INVALID_REQUEST,
                                                "`content` must be the file's text, as a string"));
    const struct transfer_plan plan = { task->path, .size = (int64_t)task->content.length,
                                        .by = call->by };
    task->owner = (struct transfer_owner){ send_content, on_written };
    if (task->ok)
        task->transfer = transfer_begin(call->session, &plan, &task->owner, &task->error);
    task->ok = task->transfer != NULL;
    if (task->ok)
        send_content(&task->owner);
    else
        finish(&task->job);
}

/* Listing */

static void run_list(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct buffer *text = &task->call->text;
    const struct listing *listing = &task->listing;
    task->ok = listing_read(&task->listing, task->call->session->id, &task->error);
    size_t shown = 0;
    while (shown < listing->count && text->length < MOST_LISTING_BYTES) {
        const struct listing_entry *entry = &listing->entries[shown++];
        if (strcmp(entry->type, "file") == 0)
            buffer_printf(text, "%s (%" PRId64 " bytes)\n", entry->path, entry->size);
        else if (strcmp(entry->type, "directory") == 0)
            buffer_printf(text, "%s/\n", entry->path);
        else
            buffer_printf(text, "%s (%s)\n", entry->path, entry->type);
    }
    if (listing->has_more || shown < listing->count)
        buffer_puts(text, "...and more; narrow it with `path` or `glob`.\n");
    else if (listing->count == 0)
        buffer_puts(text, listing->glob != NULL ? "No name matches.\n" : "The folder is empty.\n");
}

void file_list_tool(struct call *call, const struct fields *given)
{
    struct fields arguments = *given;
    struct task *task = new_task(call, &arguments, false);
    struct listing *listing = &task->listing;
    *listing = (struct listing){ .folder = task->path, .most = MOST_ENTRIES };
    task->ok = task->ok && tools_short_text(&arguments, "glob", &listing->glob) &&
               fields_flag(&arguments, "recursive", &listing->recursive);

    if (listing->glob != NULL && strchr(listing->glob, '/') != NULL)
        listing->recursive = true; /* Or it could match nothing. */
    if (listing->glob != NULL && listing->glob[0] == '\0')
        listing->glob = NULL;
    submit_if_ok(task, run_list, finish);
}
