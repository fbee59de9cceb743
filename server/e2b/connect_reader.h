/* Reading the messages of a streaming call's body, each as it arrives. */
#pragma once

#include "server/http/request.h"

enum connect_answer { CONNECT_TAKEN, CONNECT_LATER, CONNECT_REFUSED };

struct connect_reader {
    /* The message is borrowed. After CONNECT_LATER it is offered again on connect_read_on. */
    enum connect_answer (*take)(struct connect_reader *reader, json_t *message, struct error *err);

    /* Called once, and the owner may free it. Only a `whole` request is still to be answered. */
    void (*done)(struct connect_reader *reader, bool whole);

    struct request *request;
    struct buffer bytes;
    size_t copied;     /* Of the bytes that the transport will offer again. */
    struct slice text; /* Of the first message in `bytes`. */
    json_t *message;
    struct error error;
    struct job job;
    enum { READER_READY, READER_PARSING, READER_FAILED } state;
};

/* Whether the request says that it is a stream of JSON messages. */
bool connect_is_streaming(const struct request *request);

/* Set the first two fields, and zero the rest. Uses the request's `context` until `done`. */
void connect_read(struct connect_reader *reader, struct request *request);
void connect_read_on(struct connect_reader *reader);
