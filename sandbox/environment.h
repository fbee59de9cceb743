#pragma once

#include "base/error.h"

/* What every cell's and command's environment starts as. Ends in NULL. */
extern const char *const sandbox_environment[];

/* Such as "3.11". */
const char *environment_python_version(void);

/*
 * A loader that cannot preload the shim goes on without it. So the first arguments are for Python's
 * own `main`, which would otherwise take `name` for a script to run.
 */
enum { ARGUMENTS_FOR_PYTHON = 2 };

/* Becomes a template, or a cold kernel if `name` is one of its flags. Returns only if it cannot. */
void environment_run_kernel(const char *name, const char *preload, struct error *err);
