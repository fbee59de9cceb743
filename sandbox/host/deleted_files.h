#pragma once

#include "sandbox/host/cgroup.h"

/* The bytes on `device` of the files that have no name but are open in the cgroup. Blocking. */
int64_t deleted_files_measure(const struct cgroup_tree *tree, const char *cgroup, dev_t device);
