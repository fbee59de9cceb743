/* The seccomp allowlist. Any other call fails with ENOSYS; a foreign ABI kills the process. */
#pragma once

#include <linux/filter.h>

#include "base/error.h"

/* Slow, so do it once before forking. The program lasts as long as the process. */
bool syscalls_compile(struct sock_fprog *program, struct error *err);

/* The same for gVisor, where init must set other processes' RLIMIT_NPROC (init/warden.h). */
bool syscalls_compile_for_gvisor(struct sock_fprog *program, struct error *err);

/* Needs a single thread, and no-new-privileges. */
bool syscalls_restrict(const struct sock_fprog *program, struct error *err);
