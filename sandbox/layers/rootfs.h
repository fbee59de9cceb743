/* The file system that sessions see. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define ROOTFS_WORKSPACE "/home/user"
#define ROOTFS_PYTHON_ENV "/opt/warmcell/env"
#define ROOTFS_KERNEL "/opt/warmcell/warmcell-kernel"
#define ROOTFS_SHELL "/opt/warmcell/warmcell-kernel.zip"

/* What libc reads to count processors. Each kernel writes its session's share there. */
#define ROOTFS_CPU_LIST "/run/cpus"

/* Links to the workspace: the places where models are used to finding their files. */
#define ROOTFS_WORKSPACE_LINKS "/workspace", "/work", "/mnt/data"

/* Whether sessions could read this path of the host's. Neither path may pass through a link. */
bool rootfs_exposes(const char *path, const char *python_env);

/*
 * In the anchor, once: builds a read-only root on an empty tmpfs, and leaves the host's for good.
 * `first_source_fd` starts the run of descriptors in `enum source`. Every session's folder is
 * still visible afterwards, until one of the next two is called in a copy of the namespace.
 */
bool rootfs_build(int first_source_fd, struct error *err);
bool rootfs_for_session(const char *folder, int64_t shared_memory_bytes, struct error *err);
bool rootfs_for_template(struct error *err);

/* In a session's mount namespace. */
bool rootfs_resize_shared_memory(int64_t bytes, struct error *err);
