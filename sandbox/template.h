/* What an operator has chosen for one kind of sandbox. Paths are the host's, and pass through no
 * link. */
#pragma once

#include <stddef.h>

enum { TEMPLATES_MAX = 16, TEMPLATE_NAME_MAX = 63, TEMPLATE_DATA_MAX = 16 };

enum isolation { ISOLATION_NAMESPACES, ISOLATION_GVISOR, ISOLATION_COUNT };

struct template
{
    const char *name;
    enum isolation isolation;
    const char *python_env;
    const char *preload; /* Modules, with commas between. Or NULL. */
    const char *warm_up; /* A Python file that is run once, for every session. Or NULL. */
    struct template_data {
        const char *name; /* Sessions find it under that name in ROOTFS_DATA, read-only. */
        const char *path;
    } data[TEMPLATE_DATA_MAX];
    size_t data_count;
};
