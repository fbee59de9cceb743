#include "server/config/installation.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"

char *installation_folder(struct error *err)
{
    OWNED_STRING program = realpath("/proc/self/exe", NULL);
    if (program == NULL)
        error_set_errno(err, "cannot find my own program");
    return program != NULL ? xstrdup(dirname(program)) : NULL;
}

/* Only an installed program has a Python environment beside it. */
static const char *find_own_env(void)
{
    static char path[PATH_MAX];
    struct error unused;
    OWNED_STRING folder = installation_folder(&unused);
    if (folder == NULL)
        return NULL;
    snprintf(path, sizeof path, "%s/env", folder);
    return access(path, F_OK) == 0 ? path : NULL;
}

const char *installation_python_env(void)
{
    const char *own = find_own_env();
    return own != NULL ? own : WARMCELL_PYTHON_ENV;
}

const char *installation_config(void)
{
    return find_own_env() != NULL && access(WARMCELL_CONFIG, R_OK) == 0 ? WARMCELL_CONFIG : NULL;
}
