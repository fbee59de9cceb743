/*
 * One HTTP request, as handlers see it. Main thread only.
 *
 * The server's handler gets it once the headers are in, and either replies or says how to read the
 * body. Every request must then get exactly one reply (reply.h), at once or later. It stays valid
 * until that reply, even if the client has gone; only a body that breaks off ends it sooner.
 */
#pragma once

#include "base/loop.h"
#include "base/url.h"
#include "base/work.h"
#include "server/json/fields.h"
#include "server/limits/budget.h"
#include "server/store/keys.h"

struct door;
struct request;
struct route;
typedef void request_handler(struct request *request);

/* Replies with an error in a protocol's own words. The status and the code are the native API's. */
typedef void error_wording(struct request *request, const struct error *err, unsigned status,
                           const char *code);

struct body_sink {
    /* Returns false to be offered the same bytes again after request_continue. */
    bool (*data)(struct request *request, struct slice bytes);
    request_handler *end;

    /* The request is about to be freed, and needs no reply. Not called after `end` or a reply. */
    request_handler *broken_off;
};

/*
 * Fills `out` with up to `most` bytes of a streamed reply, and returns how many. STREAM_WAIT
 * pauses it until request_continue.
 */
typedef ssize_t body_source(struct request *request, char *out, size_t most);
enum { STREAM_WAIT = 0, STREAM_END = -1, STREAM_ABORT = -2 };

/* The socket stays borrowed. `early` is what has already been read of the new protocol. */
typedef void upgrade_handler(struct request *request, int fd, struct slice early);

struct request {
    const char *method;
    char *target;
    struct slice path; /* Not decoded. */
    struct query query;
    char trace_id[129];     /* Its X-Request-Id. */
    int64_t content_length; /* -1 if the body is chunked. */
    json_t *json;           /* Only during the handler that request_read_json calls. */
    char body_digest[65];   /* Of that value, whatever its layout. Only with an Idempotency-Key. */

    /* For the handler's use. These strings are freed with the request. */
    const struct door *door;
    const struct route *route;
    error_wording *refuse; /* Or NULL for the native API's. */
    char *tenant, *id, *name, *file_path;
    char key_id[KEY_ID_DIGITS + 1]; /* Of the key that was shown, or of a link's narrow key. */
    struct permit permit;           /* That key's. Both are zero if there is none. */
    void *context;
    request_handler *client_gone; /* Called at most once while a reply is awaited, if set. */
    request_handler *finished;    /* Called once the reply has been sent or abandoned, if set. */

    unsigned leg; /* 0 unless another node sent it. See server/cluster/peer.h. */
    bool counted; /* That node has counted it towards its key's rate. */
    bool quiet;   /* A routine probe: a success or a 503 is neither logged nor counted. */

    /* Have the handler called even for a body that does not parse, with `error` and no `json`. */
    bool takes_malformed;
    bool takes_any_type;
    struct error error;

    /* The rest is the transport's own. */
    struct MHD_Connection *connection;
    enum { REQUEST_HEADERS, REQUEST_BODY, REQUEST_HANDLING, REQUEST_REPLYING } phase;
    const struct body_sink *sink;
    body_source *source;
    upgrade_handler *upgraded;
    struct MHD_UpgradeResponseHandle *upgrade;
    request_handler *parsed;
    int64_t most_body_bytes;
    struct buffer body; /* The text of `json`, for as long as that lasts. */
    struct charge charge;
    int64_t discard_bytes; /* How much more of an unwanted body to read before giving up. */
    struct job job;
    bool suspended, hung_up, abandoned, wants_digest;
    struct watch hangup;
    struct MHD_Response *response;
    unsigned status;
    int64_t started_us;
};

/* Borrowed, or NULL. */
const char *request_header(const struct request *request, const char *name);

/* The peer's, for the caller to free. Or NULL. */
char *request_address(const struct request *request);

/* Calls `parsed` with `json` set to an object, or replies with the error. No body is `{}`. */
void request_read_json(struct request *request, int64_t most_bytes, request_handler *parsed);

void request_read_stream(struct request *request, const struct body_sink *sink);
void request_continue(struct request *request);

/* In place of a reply, once the client has hung up. */
void request_abandon(struct request *request);

/* For reply.c. The first makes a response of unknown length; the second takes any response. */
struct MHD_Response *request_stream_response(struct request *request, body_source *source);
void request_respond(struct request *request, unsigned status, struct MHD_Response *response);

/* Replies as another server has, with no headers yet. `length` is -1 if it is not known. */
void request_relay(struct request *request, unsigned status, int64_t length, body_source *source);

/* For a WebSocket. Once `upgraded` has been called, the request lasts until the second of these. */
struct MHD_Response *request_upgrade_response(struct request *request, upgrade_handler *upgraded);
void request_end_upgrade(struct request *request);
