/* A second lock on the file system, which holds even if a mount is wrong. */
#pragma once

#include "base/error.h"

#define LANDLOCK_REMEDY                                                                            \
    "it is a second lock on the file system, and needs Linux 5.19 with landlock in the lsm= boot " \
    "parameter"

/* The running kernel's ABI version, or 0 if Landlock is absent or too old to be used. */
int landlock_version(void);

/* Does nothing where landlock_version is 0. Needs no-new-privileges. */
bool landlock_restrict(struct error *err);
