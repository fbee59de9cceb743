#include "sandbox/layers/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/control.h"

bool identity_leave_root(uid_t uid, gid_t gid, struct error *err)
{
    return (setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0) ||
           fail_errno(err, "cannot become user %u", uid);
}

static bool enter_as(int id, int clone_flags, struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    /* After a change of user, /proc/self belongs to root until the process is dumpable again. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | clone_flags) < 0)
        return fail_errno(err, "cannot create a user namespace");

    /* gVisor has no such file. Where Linux needs it written, the group's map fails without it. */
    (void)file_write(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (!file_write(AT_FDCWD, "/proc/self/uid_map", "%d %u 1", id, uid) ||
        !file_write(AT_FDCWD, "/proc/self/gid_map", "%d %u 1", id, gid))
        return fail_errno(err, "cannot map the user in a user namespace");
    return true;
}

bool identity_enter_namespace(int clone_flags, struct error *err)
{
    return enter_as(SANDBOX_ID, clone_flags, err);
}

bool identity_enter_as_root(int clone_flags, struct error *err)
{
    return enter_as(0, clone_flags, err);
}

/* Sets the capabilities, and reads them back to be sure. */
static bool set_capabilities(uint64_t held, uint64_t inheritable)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct wanted[2] = {
        { (uint32_t)held, (uint32_t)held, (uint32_t)inheritable },
        { (uint32_t)(held >> 32), (uint32_t)(held >> 32), (uint32_t)(inheritable >> 32) },
    };
    struct __user_cap_data_struct found[2];
    if (syscall(SYS_capset, &header, wanted) < 0 || syscall(SYS_capget, &header, found) < 0)
        return false;
    errno = EPERM;
    return memcmp(wanted, found, sizeof found) == 0;
}

bool identity_pass_on(uint64_t capabilities, struct error *err)
{
    if (!set_capabilities(capabilities, capabilities))
        return fail_errno(err, "cannot set capabilities");
    for (unsigned long number = 0; number < 64; number++)
        if ((capabilities & CAPABILITY(number)) != 0 &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0UL, 0UL) < 0)
            return fail_errno(err, "cannot pass on a capability");
    return true;
}

bool identity_keep_only(uint64_t capabilities, struct error *err)
{
    /* The running kernel may know more capabilities than our headers do. */
    unsigned long number = 0;
    while (prctl(PR_CAPBSET_DROP, number, 0UL, 0UL, 0UL) == 0)
        number++;
    if (errno != EINVAL)
        return fail_errno(err, "cannot empty the capability bounding set");

    /* An empty inheritable set empties the ambient set too. */
    if (!set_capabilities(capabilities, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0)
        return fail_errno(err, "cannot drop capabilities");
    return true;
}
