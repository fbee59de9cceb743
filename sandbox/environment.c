#include "sandbox/environment.h"

#include <stddef.h>

#include "sandbox/layers/rootfs.h"

/* Caches and settings stay out of the workspace. */
const char *const sandbox_environment[] = {
    ("HOME=" ROOTFS_WORKSPACE),
    "USER=user",
    "LANG=C.UTF-8",
    ("PATH=" ROOTFS_PYTHON_ENV "/bin:/usr/local/bin:/usr/bin:/bin"),
    "XDG_CACHE_HOME=/tmp/.cache",
    "XDG_CONFIG_HOME=/tmp/.config",
    "XDG_DATA_HOME=/tmp/.local/share",
    "IPYTHONDIR=/tmp/.ipython",
    "MPLBACKEND=Agg",
    "PYTHONUNBUFFERED=1",
    "OPENBLAS_NUM_THREADS=1", /* A template with threads cannot be forked. */
    NULL,
};
