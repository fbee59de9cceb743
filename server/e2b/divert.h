#pragma once

#include "server/cluster/cluster.h"

extern const struct directory snapshot_directory, signature_directory;

/* The control API's `divert`, and the `divert_unread` of the door for files. */
bool divert_control(struct request *request);
bool signature_divert(struct request *request);
