/* The kinds of request, and what answers each. */
#pragma once

#include "server/jupyter/call.h"

struct verb {
    const char *type;
    enum {
        TIMING_IN_TURN,
        TIMING_AT_ONCE,     /* Even while a cell runs. It has one step, which never waits. */
        TIMING_UNANNOUNCED, /* The same, with no messages at all. */
    } timing;
    call_step *answer;
    call_step *refuse; /* With `call->error`, if it cannot have a turn. */
};

/* Never NULL: there is one for unknown types too. */
const struct verb *verbs_find(const char *type);

/* How much of the type comes before a final "request". All of it, if there is none. */
size_t verbs_stem_length(const char *type);

/* cell.c */
call_step cell_execute, cell_refuse, cell_take_input;

/* questions.c. A question is written out on the loop, so the code in it is kept this short. */
#define QUESTION_BYTES (256 * KIB)
call_step questions_complete, questions_inspect, questions_is_complete;

/* Takes the question. `then` is called with `call->answer`, or with `call->failed`. */
void questions_ask(struct call *call, json_t *question, call_step *then);
