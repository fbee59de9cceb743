/* Answering a request with one execution: now, at its end, or as a stream of events. */
#pragma once

#include "server/api/render.h"

struct answer_terms {
    unsigned status;
    double wait_s; /* For its end. Negative for as long as it takes. */
    bool owns;     /* A client that goes interrupts it. */
    bool started;  /* This request started it, so is answered however short memory is. */
    bool with_source;
    size_t max_output_chars; /* 0 for what it was given. */
};

/* These take references of their own. The first looks in the history. */
void answer_find(struct request *request, struct session *session, const char *id,
                 struct answer_terms terms, bool streamed);

/* From now until its end. */
void stream_execution(struct request *request, struct session *session, struct execution *execution,
                      struct answer_terms terms);

bool stream_wanted(const struct request *request);
