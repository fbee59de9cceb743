/*
 * The files of a cgroup that are used at the start of every cell. Opening them would be a tenth of
 * a small cell's time, so they stay open for the last few sandboxes. For the loop's thread only.
 */
#pragma once

#include "sandbox/host/cgroup.h"

/* A sandbox is known by the address of its `name`, which must last until dials_forget. */
struct sandbox_refusals dials_refusals(const struct cgroup_tree *tree, const char *name);
void dials_give_way(const struct cgroup_tree *tree, const char *name, bool gives_way);
void dials_forget(const char *name);
