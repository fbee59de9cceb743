/*
 * One request from a client, from its arrival until the kernel is announced as idle again.
 *
 * It is answered in steps. Each drafts some messages and names the next step, if there is one.
 */
#pragma once

#include "server/jupyter/client.h"
#include "server/session/follower.h"
#include "server/session/query.h"

struct call;

/* False if it can do nothing yet. It is tried again whenever the channel is woken. */
typedef bool call_step(struct call *call);

/* Only drafts messages, so that it can run on a worker. */
typedef void call_writer(struct call *call);

struct call {
    struct list node;
    struct client *client; /* A reference, which keeps the next two as well. */
    struct channel *channel;
    struct session *session;
    struct incoming request;
    bool begun, aborted, over;

    call_step *step;
    struct list drafts;
    struct error error;
    bool failed; /* With that error. */

    /* While a worker or the kernel has it. */
    bool working;
    struct job job;
    call_writer *writer;
    struct buffer raw;
    bool binary;
    struct charge raw_charge;

    /* For questions.c. */
    struct query_to_kernel query;
    json_t *(*describe)(const json_t *answer);
    struct buffer answer;

    /* For cell.c. */
    struct follower follower;
    struct event *event;
    uint64_t count;
    int64_t ended_us;
    bool silent, stops_on_error, follows_restart;
};

/* Takes the bytes. */
void call_receive(struct client *client, struct buffer *message, bool binary);

/* For channel.c. Takes the next step, and returns false if that has to wait. */
bool call_advance(struct call *call);
void call_free(struct call *call);

/* For steps. */

/* These begin a message, and return where its content is to be added. */
struct buffer *call_draft(struct call *call, const char *channel, const char *type);
struct buffer *call_draft_reply(struct call *call);

/* Takes the content. */
void call_reply(struct call *call, json_t *content);

/* Tells the audit trail of `call->error`. Not for a writer. */
void call_audit_refusal(const struct call *call);

/* Drafts a reply with `call->error`. */
bool call_refuse(struct call *call);

/* Has `writer` called before the next step: on a worker, if what it writes is large. */
void call_write(struct call *call, size_t bytes, call_writer *writer);

/* The request's content, whose errors go to `call->error`. */
static inline struct fields call_fields(struct call *call)
{
    return (struct fields){ call->request.content, "content.", &call->error };
}
