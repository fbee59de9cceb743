#include "sandbox/gvisor/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "sandbox/layers/confine.h"
#include "sandbox/paths.h"
#include "sandbox/protocol.h"

#define ROOT BUNDLE "/root"

/* These change from outside, so each is a mount: gVisor caches only the root. */
static const struct {
    const char *path, *access;
    bool is_sessions;
} mounts[] = {
    { ROOTFS_WORKSPACE, "rw", true }, { "/tmp", "rw", true },       { SAVES_FOLDER, "ro", true },
    { PACKAGES_FOLDER, "ro", true },  { ROOTFS_DATA, "ro", false }, { "/sys", "ro", false },
};

/* runsc hands out anything in the root that it serves, and trusts the one that it runs in. */
static bool split_root(struct error *err)
{
    static const char *const not_served[] = { ROOT "/proc", ROOT "/dev/pts", ROOT BUNDLE };

    /* Older runscs remount it without these, which Linux refuses. It is read-only, and our own. */
    struct mount_attr plain = { .attr_clr = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };
    if (mkdir(ROOT, 0755) < 0 || mount("/", ROOT, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount_setattr(AT_FDCWD, ROOT, 0, &plain, sizeof plain) < 0)
        return fail_errno(err, "cannot copy the root");
    for (size_t i = 0; i < LENGTH(not_served); i++)
        if (umount2(not_served[i], MNT_DETACH) < 0)
            return fail_errno(err, "cannot unmount %s", not_served[i]);
    for (size_t i = 0; i < LENGTH(mounts); i++)
        if (mounts[i].is_sessions && umount2(mounts[i].path, MNT_DETACH) < 0)
            return fail_errno(err, "cannot unmount %s", mounts[i].path);
    return true;
}

static void describe_mounts(struct buffer *out, int64_t shared_memory_bytes)
{
    for (size_t i = 0; i < LENGTH(mounts); i++) {
        OWNED_STRING source = xasprintf(ROOT "%s", mounts[i].path);
        if (access(source, F_OK) == 0)
            buffer_printf(out,
                          "{'type': 'bind', 'source': '%s', 'destination': '%s', "
                          "'options': ['rbind', '%s']},",
                          source, mounts[i].path, mounts[i].access);
    }
    buffer_printf(out,
                  "{'type': 'tmpfs', 'destination': '/run', 'options': ['size=1048576']},"
                  "{'type': 'tmpfs', 'destination': '/dev/shm', 'options': ['size=%" PRId64 "']}",
                  shared_memory_bytes);
}

/* JSON, but with the quotes that are easier to read in C. No text of a user's is in it. */
static void describe(struct buffer *out, int64_t shared_memory_bytes)
{
    const int files = 4 * CONFINE_MAX_DESCRIPTORS; /* Of which cells get a quarter. */
    buffer_printf(out,
                  "{'ociVersion': '1.0.0', 'hostname': 'warmcell',"
                  " 'root': {'path': '" ROOT "', 'readonly': true},"
                  " 'linux': {'namespaces': [{'type': 'pid'}, {'type': 'mount'}, {'type': 'ipc'},"
                  "                          {'type': 'uts'}, {'type': 'network'}]},"
                  " 'process': {'args': ['" ROOTFS_INIT "', '" GVISOR_INIT_FLAG "'], 'cwd': '/',"
                  "             'user': {'uid': 0, 'gid': 0}, 'oomScoreAdj': 1000,"
                  "             'capabilities': {'bounding': ['CAP_SETFCAP'],"
                  "                              'permitted': ['CAP_SETFCAP'],"
                  "                              'effective': ['CAP_SETFCAP']},"
                  "             'rlimits': [{'type': 'RLIMIT_NOFILE', 'soft': %d, 'hard': %d}]},"
                  " 'mounts': [",
                  files, files);
    describe_mounts(out, shared_memory_bytes);
    buffer_puts(out, "]}");
    for (char *quote = out->data; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
}

bool bundle_make(int64_t shared_memory_bytes, struct error *err)
{
    if (!split_root(err))
        return false;
    OWNED_BUFFER description = { 0 };
    describe(&description, shared_memory_bytes);
    OWNED_FD fd = open(BUNDLE "/config.json", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && fd_write_all(fd, description.data, description.length)) ||
           fail_errno(err, "cannot write runsc's config.json");
}
