/*
 * Kernels that init starts from their program, as no fork of the template will do: the back end
 * has none, or the session's packages replace some that the template has loaded.
 */
#pragma once

#include "server/session/kernel.h"

/* Asks init for the process of a kernel that is starting, unless a fork will do. */
bool cold_start_if_needed(struct kernel *kernel, int64_t timeout_ms);

/* Says what a KERNEL_FAILED means. False if it is malformed. */
bool cold_explain_failure(const struct kernel *kernel, struct wire *fields, struct error *err);
