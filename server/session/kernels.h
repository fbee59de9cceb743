/*
 * A session's kernels. It always has the one that is called KERNEL_MAIN, and may be given more,
 * which share its sandbox, files and limits. Each has its own queue, twin and saved variables.
 *
 * A kernel that is removed leaves its structure for the next, so others keep an id and no pointer.
 */
#pragma once

#include "server/session/kernel.h"

#define KERNEL_MAIN "main"

/* In the order of their arrival. Skip any whose `id` is empty. */
#define kernels_for_each(item, session)                                                            \
    list_for_each (item, &(session)->kernels, struct kernel, node)

/* Borrowed, or NULL. */
struct kernel *kernels_find(struct session *session, const char *id, struct error *err);

/*
 * Borrowed, or NULL if it is refused. Its process starts when a cell needs it, in the folder `cwd`,
 * which is the sandbox's own path, and is made if it is missing. NULL means the workspace.
 */
struct kernel *kernels_add(struct session *session, enum language language, const char *cwd,
                           struct error *err);

/* These stop its cells and give up its variables, and end no other process. The second is not for
 * the main kernel. `done` may be called at once. */
void kernels_restart(struct kernel *kernel, struct waiter *waiter);
void kernels_remove(struct kernel *kernel, struct waiter *waiter);

const char *kernels_language_name(enum language language);

/* The rest is for the core's own files. */

void kernels_advance(struct session *session);

/* Cancels every cell, ends every process in the sandbox, and starts afresh. */
void kernels_restart_all(struct session *session, struct waiter *waiter);

/* Kills the sandbox now. Every cell ends for `reason`, and every waiter hears `err`. */
void kernels_close(struct session *session, enum stop_reason reason, const struct error *err);

/* An empty place at the end of the list. */
struct kernel *kernels_extend(struct session *session);
void kernels_drop(struct session *session);
