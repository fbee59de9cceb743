#pragma once

#include "server/routing/router.h"

/*
 * Replies with the file at the request's `file_path`, and records that. If it `follows_links`, the
 * path is a clean one: see resolve.h. The session is not idle until the reply has been sent.
 */
void download_start(struct request *request, struct session *session, bool follows_links);
