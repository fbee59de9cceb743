/* The defaults that depend on whether this program is installed, or still in its build folder. */
#pragma once

#include "base/error.h"

const char *installation_python_env(void);

/* NULL in a build folder, and for a user who may not read it: theirs is another server. */
const char *installation_config(void);

/* The folder that this program is in, for the caller to free. Or NULL. */
char *installation_folder(struct error *err);
