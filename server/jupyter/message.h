/* Jupyter's messages, as a WebSocket without a subprotocol carries them. Safe on any thread. */
#pragma once

#include "base/list.h"
#include "server/json/fields.h"

#define PROTOCOL_VERSION "5.3"

/* From a client. Zero is empty. */
struct incoming {
    json_t *json;
    const char *type; /* These two are borrowed from `json`. The second may be NULL. */
    json_t *content;
    char *header; /* As text, for the messages that answer it. */
    bool on_control;
    size_t bytes; /* About how much memory all of this takes. */
};

/* Drop it either way. */
bool incoming_parse(struct incoming *incoming, struct slice bytes, bool binary, struct error *err);
void incoming_drop(struct incoming *incoming);

/* To clients. Only the main thread may count references. */
struct message {
    struct list node; /* For whoever is making it. */
    unsigned references;
    struct buffer text;
    bool is_broadcast;
    bool is_output;        /* A client can do without it, and still tell how its request ended. */
    size_t envelope_bytes; /* At the start of `text`: all that says whose it is. */
};

/* `parent` is the text of a header. Add the content to `text`, and then seal it. */
struct message *message_begin(const char *session_id, const char *parent, const char *channel,
                              const char *type);
void message_seal(struct message *message);

/* A sealed line on stderr, in the place of an output that is lost. */
struct message *message_in_place_of(const struct message *lost, const char *sentence);

/* The content of such a line. */
void message_put_notice(struct buffer *content, const char *sentence);

struct message *message_ref(struct message *message);
void message_unref(struct message *message);
