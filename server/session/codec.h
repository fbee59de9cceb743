/* An execution as the store keeps it. The encoding is part of the state folder's format. */
#pragma once

#include "server/session/execution.h"

/* With `lean`, rich outputs keep only their plain text. Only reads the execution. */
void codec_encode(const struct execution *execution, bool lean, struct buffer *out);

/* NULL if the bytes are damaged. Safe on a worker. */
struct execution *codec_decode(struct slice bytes);

/* A new reference to one that will not change, so that a worker may read it. */
struct execution *codec_snapshot(struct execution *execution);
