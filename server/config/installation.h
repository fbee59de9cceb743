/* The defaults that depend on whether this program is installed, or still in its build folder. */
#pragma once

const char *installation_python_env(void);

/* NULL in a build folder, and for a user who may not read it: theirs is another server. */
const char *installation_config(void);
