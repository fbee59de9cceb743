/* One call of a tool: finding its session, reporting progress, and sending the result. */
#pragma once

#include "server/http/feed.h"
#include "server/mcp/tools.h"
#include "server/routing/links.h"
#include "server/session/session.h"

/* The call takes all of these. */
struct call_terms {
    json_t *response; /* With its id, and a result to be filled in. */
    json_t *arguments;
    json_t *progress_token; /* Or NULL. */
    char *usual_session;
    char *connection; /* NULL for a client that has none, and so cancels by hanging up. */
    bool takes_links;
};

struct call {
    /* For the tool. `arguments` lasts only until its function returns. */
    struct call_terms terms;
    char *tenant;
    char by[BY_BYTES];
    struct session *session;
    struct execution *execution; /* Or NULL. To be cancelled with the call, and to show progress. */
    struct link_maker caller;
    struct buffer text;
    json_t *attachments; /* Content that follows the text. */
    json_t *facts;       /* Structured content. */
    bool failed;
    struct charge charge; /* At first for the arguments, which may have to wait for a session. */
    size_t image_bytes;   /* Attached so far. */

    const struct tool *tool;
    struct list node;
    struct feed feed;
    struct waiter opened;
    struct timer tick;
    struct job job;
    void (*compose)(struct call *call);
    struct buffer reply;
    int64_t ticks, beat_us;
    bool streams, is_new, names_session, cancelled, over, closed;
};

/* Of all that one result shows, as base64. It is what models' APIs accept for one image. */
enum { CALL_MOST_IMAGE_BYTES = 5 * MIB };

void call_start(struct request *request, const struct tool *tool, struct call_terms terms);

/* With no `id`, every call of that connection. A narrow key reaches only its own. */
void call_cancel(const struct request *request, const char *connection, const json_t *id);

/* `compose` may be NULL. It runs on a worker, to fill in what is too large for the loop. */
void call_finish(struct call *call, void (*compose)(struct call *call));
void call_fail(struct call *call, const struct error *err);

/* These two are safe on a worker. The first takes base64, and is false if it is not fit to send. */
bool call_attach_image(struct call *call, struct slice base64);
void call_attach_link(struct call *call, const char *path, uint64_t size);

/* For call_start. Borrowed, or NULL. An id that is not the tenant's is just a name. */
struct session *call_find_session(struct call *call, struct error *err);
