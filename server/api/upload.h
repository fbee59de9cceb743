/* Receiving a body into a file, for handlers that do something else with it than store it. */
#pragma once

#include "server/routing/router.h"
#include "server/workspace/workspace.h"

/* Takes the file and the `bytes` that were reserved for it on the session's disk, and replies. */
typedef void spool_handler(struct request *request, struct session *session, struct incoming file,
                           int64_t bytes);

/* Needs the request's `file_path`. Replies itself if the body is refused. */
void upload_spool(struct request *request, struct session *session, spool_handler *spooled);
