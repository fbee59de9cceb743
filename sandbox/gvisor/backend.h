/*
 * The back end that runs each sandbox under gVisor, so that no system call of a cell's reaches
 * Linux.
 *
 *     launcher -- keeper -- runsc's processes, and in them: init -- kernels, commands
 *
 * runsc itself runs in a sandbox of the namespace back end, which gives it its cgroups and its
 * files, and ends it. backend.c is in the server, keeper.c and bundle.c start runsc, and
 * init/gvisor.c is the first thing that it runs.
 */
#pragma once

#include "sandbox/backend.h"

/* For the templates that `namespaces` was told have ISOLATION_GVISOR, and no others. */
const struct backend *gvisor_backend(const struct backend *namespaces);
