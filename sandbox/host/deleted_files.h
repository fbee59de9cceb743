#pragma once

#include "sandbox/host/cgroup.h"

/* The back end's `deleted_bytes`, for the sandbox in this cgroup. */
int64_t deleted_files_measure(const struct cgroup_tree *tree, const char *cgroup, dev_t device,
                              bool *evasive);
