/*
 * Connect RPC, with JSON and no compression, which is all that E2B's clients use.
 *
 * A unary method is a BODY_JSON route that answers with reply_json. A streaming one is a
 * BODY_STREAM route that answers with a connect_stream. Either may fail with reply_error.
 */
#pragma once

#include "server/http/feed.h"
#include "server/routing/router.h"

/* A door's `refuse`. */
error_wording connect_refuse;

/* A door's `guard`. Reads a streaming method's one message, so every handler has request->json. */
void connect_guard(struct request *request, struct session *session, route_handler *handle);

/* Connect-Timeout-Ms, or 0 if the call has no deadline. */
int64_t connect_timeout_ms(const struct request *request);

/* Answers a streaming call with one empty message. */
void connect_reply_empty(struct request *request);

/* For a unary method's "already_exists", which is no kind of ours. */
void connect_reply_exists(struct request *request, const char *message);

struct connect_stream {
    /* May send or end. If it does neither, it waits for a feed_wake. */
    void (*refill)(struct connect_stream *stream);

    /* The reply is over, whole or not, and `feed` is not paused. The owner may free it. */
    void (*closed)(struct connect_stream *stream);

    /* Optional. The deadline has ended it, though its client may be long in reading that. */
    void (*expired)(struct connect_stream *stream);

    const char *keepalive; /* The message for a silence. Never the first to be sent. */

    struct feed feed;
    struct timer silence, deadline;
    int64_t silence_ms;
    bool silent;
};

/* Set the fields before `feed`, and zero the rest. The stream ends by itself at the call's
 * deadline.
 */
void connect_start(struct connect_stream *stream, struct request *request);

/* These do nothing once it has ended. Outside `refill`, send only a bounded amount. */
void connect_send(struct connect_stream *stream, json_t *message); /* Takes the message. */
void connect_send_text(struct connect_stream *stream, struct slice json);
void connect_end(struct connect_stream *stream, const struct error *err); /* NULL for success. */
