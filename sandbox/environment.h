#pragma once

#include "base/error.h"

/* What every cell's and command's environment starts as. Ends in NULL. */
extern const char *const sandbox_environment[];

/* Becomes a template, or a cold kernel if `name` is one of its flags. Returns only if it cannot. */
void environment_run_kernel(const char *name, const char *preload, struct error *err);
