#include "sandbox/layers/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/paths.h"

enum {
    TRUNCATE = 1 << 14, /* From ABI 3, which is newer than Debian 12's header. */
    EVERYTHING = (TRUNCATE << 1) - 1,
    LIST = LANDLOCK_ACCESS_FS_READ_DIR,
    READ = LIST | LANDLOCK_ACCESS_FS_READ_FILE,
    RUN = READ | LANDLOCK_ACCESS_FS_EXECUTE,
    DEVICES = READ | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE,
    OWN = EVERYTHING & ~(LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_CHAR),
};

static const struct {
    const char *path;
    uint64_t access;
} rules[] = {
    { "/", LIST },    { "/usr", RUN },           { "/bin", RUN },   { "/sbin", RUN },
    { "/lib", RUN },  { "/lib64", RUN },         { "/opt", RUN },   { ROOTFS_DATA, RUN },
    { "/etc", READ }, { "/dev", DEVICES },       { "/proc", READ }, { "/run", OWN },
    { "/tmp", OWN },  { ROOTFS_WORKSPACE, OWN },
};

int landlock_version(void)
{
    /* Asked once, so that a later refusal is a failure and not taken for absence. */
    static long version;
    if (version == 0)
        version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* ABI 1 forbids every rename between folders, which ordinary programs need. */
    return version >= 2 ? (int)version : 0;
}

bool landlock_restrict(struct error *err)
{
    int version = landlock_version();
    if (version == 0)
        return true;

    uint64_t handled = version >= 3 ? EVERYTHING : EVERYTHING & ~TRUNCATE;
    struct landlock_ruleset_attr attributes = { .handled_access_fs = handled };
    OWNED_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return fail_errno(err, "cannot create a Landlock ruleset");

    for (size_t i = 0; i < LENGTH(rules); i++) {
        OWNED_FD folder = open(rules[i].path, O_PATH | O_CLOEXEC);
        if (folder < 0 && errno == ENOENT)
            continue;
        struct landlock_path_beneath_attr rule = { rules[i].access & handled, folder };
        if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return fail_errno(err, "cannot add the Landlock rule for %s", rules[i].path);
    }
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ||
           fail_errno(err, "cannot apply Landlock");
}
