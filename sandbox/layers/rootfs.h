/* The file system that sessions see. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "sandbox/paths.h"
#include "sandbox/template.h"

/* Whether the template's sessions could read at or in this path, which passes through no link. */
bool rootfs_exposes(const char *path, const struct template *template);

/*
 * In the anchor, once: builds a read-only root on an empty tmpfs, and leaves the host's for good.
 * The descriptors from `first_source_fd` on go to `places`, which ends in NULL. Every session's
 * folder is still visible afterwards, until one of the next two is called in a copy of the
 * namespace.
 */
bool rootfs_build(int first_source_fd, char *const *places, struct error *err);
bool rootfs_for_session(const char *folder, int64_t shared_memory_bytes, struct error *err);
bool rootfs_for_template(struct error *err);

/* In a session's mount namespace. */
bool rootfs_unmask_proc(struct error *err);
bool rootfs_resize_shared_memory(int64_t bytes, struct error *err);
