/* A sandbox's files: their bytes at /files, and all else as the service filesystem.Filesystem. */
#pragma once

#include "server/routing/router.h"

extern const struct door e2b_files_door, e2b_filesystem_door;

route_handler upload_files;
route_handler watch_stream, watch_create, watch_poll, watch_remove;

/* A field of the request's message, as a clean path for the caller. */
bool filesystem_read_path(const struct request *request, const char *field, char **out,
                          struct error *err);

/* Where a folder is needed and a file is found, E2B blames the argument. */
void filesystem_reply_error(struct request *request, const struct error *err);
