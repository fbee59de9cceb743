#include "sandbox/environment.h"

#include <string.h>
#include <unistd.h>

#include "sandbox/paths.h"
#include "sandbox/protocol.h"

#define OWN_NAMES "localhost,127.0.0.1,0.0.0.0,::1,warmcell"

/* Caches and settings stay out of the workspace. */
const char *const sandbox_environment[] = {
    ("HOME=" ROOTFS_WORKSPACE),
    "USER=user",
    "LANG=C.UTF-8",
    ("PATH=" PACKAGES_FOLDER "/site/bin:" ROOTFS_PYTHON_ENV "/bin:/usr/local/bin:/usr/bin:/bin"),
    ("PYTHONPATH=" PACKAGES_FOLDER "/site"),
    "XDG_CACHE_HOME=/tmp/.cache",
    "XDG_CONFIG_HOME=/tmp/.config",
    "XDG_DATA_HOME=/tmp/.local/share",
    "IPYTHONDIR=/tmp/.ipython",
    "MPLBACKEND=Agg",
    "PYTHONUNBUFFERED=1",
    "PIP_DISABLE_PIP_VERSION_CHECK=1",
    "OPENBLAS_NUM_THREADS=1", /* A template with threads cannot be forked. */

    /* The only way out. Programs differ in which of these they read. */
    ("http_proxy=" PROXY_URL),
    ("https_proxy=" PROXY_URL),
    ("no_proxy=" OWN_NAMES),
    ("HTTP_PROXY=" PROXY_URL),
    ("HTTPS_PROXY=" PROXY_URL),
    ("NO_PROXY=" OWN_NAMES),
    ("SSL_CERT_FILE=" ROOTFS_AUTHORITIES),
    ("CURL_CA_BUNDLE=" ROOTFS_AUTHORITIES),
    ("REQUESTS_CA_BUNDLE=" ROOTFS_AUTHORITIES),
    ("GIT_SSL_CAINFO=" ROOTFS_AUTHORITIES),
    NULL,
};

const char *environment_python_version(void)
{
    return WARMCELL_PYTHON_VERSION;
}

/* Both files come from read-only mounts, which matters because /proc lets a cell reach them. */
void environment_run_kernel(const char *name, const char *preload, struct error *err)
{
    const char *variables[1 + LENGTH(sandbox_environment)] = { "LD_PRELOAD=" ROOTFS_KERNEL };
    memcpy(&variables[1], sandbox_environment, sizeof sandbox_environment);
    if (chdir("/") == 0) /* Nothing in a workspace may pass for a module. */
        execle(WARMCELL_PYTHON, "warmcell-kernel", "-IS", ROOTFS_SHELL "/warmcell_kernel", name,
               preload, (char *)NULL, variables);
    error_set_errno(err, "cannot run " WARMCELL_PYTHON ", which warmcell was built for");
}
