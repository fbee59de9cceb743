/*
 * Between the two halves of kernel.h. kernel.c decides what is to happen next. kernel_process.c
 * makes it happen in the sandbox, and follows the process through its states.
 */
#pragma once

#include "server/session/kernel.h"

/* While it is absent. Wakes the twin if there is one, and starts a sandbox if there is none. */
void kernel_start(struct kernel *kernel);

/* While it is idle. */
void kernel_dispatch(struct kernel *kernel, struct execution *execution);

/* To the running execution. */
void kernel_send_stop(struct kernel *kernel);

/* Whether another kernel has a process or a twin, and so a reason to keep the sandbox. */
bool kernel_has_neighbour(const struct kernel *kernel);

/* While it is absent. Its variables fall back as if it had left no twin. */
void kernel_abandon_twin(struct kernel *kernel);

/*
 * Ends all that runs in it but this kernel's cell. `fate` is for those, and may be NULL. The caller
 * must then advance every kernel.
 */
void kernel_drop_sandbox(struct kernel *kernel, const char *fate);

/* The way back, for an execution that is no longer running: it has ended, or it never arrived. */
void kernel_answer(struct kernel *kernel, struct execution *execution, struct circumstances known);
void kernel_requeue(struct kernel *kernel, struct execution *execution);

/* The way back for a start that would only fail again: all who wait for it hear `err`. */
void kernel_refuse_waiting(struct kernel *kernel, const struct error *err);
