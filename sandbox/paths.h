/* Where things are in a sandbox, whichever back end has made it. */
#pragma once

#define ROOTFS_WORKSPACE "/home/user"
#define ROOTFS_PYTHON_ENV "/opt/warmcell/env"
#define ROOTFS_KERNEL "/opt/warmcell/warmcell-kernel.so"
#define ROOTFS_SHELL "/opt/warmcell/warmcell-kernel.zip"
#define ROOTFS_WARM_UP "/opt/warmcell/warm_up.py"
#define ROOTFS_AUTHORITIES "/opt/warmcell/authorities.pem"
#define ROOTFS_DATA "/data"

/* Only under gVisor. */
#define ROOTFS_INIT "/opt/warmcell/warmcell-sandbox"
#define ROOTFS_RUNSC "/opt/warmcell/runsc"
#define ROOTFS_RUNSC_PARTS "/opt/warmcell/gvisor-bin"

/* Sessions' folders borrow /run until each sandbox has taken its own and put a tmpfs there. */
#define ROOTFS_SESSIONS "/run"

/* What libc reads to count processors. Each kernel writes its session's share there. */
#define ROOTFS_CPU_LIST "/run/cpus"

/* Links to the workspace: the places where models are used to finding their files. */
#define ROOTFS_WORKSPACE_LINKS "/workspace", "/work", "/mnt/data"
