/*
 * A context is one of the sandbox's kernels. Each language has a default one, which is the first of
 * that language to have no folder of its own.
 */
#pragma once

#include "server/routing/router.h"

/* The one that a request's `context_id` or `language` means. Borrowed, or NULL. */
struct kernel *contexts_choose(struct session *sandbox, const struct fields *fields);

route_handler contexts_create, contexts_list, contexts_restart, contexts_remove;
