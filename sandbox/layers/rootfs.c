#include "sandbox/layers/rootfs.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"

enum {
    WRITABLE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
    READ_ONLY = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
    DEVICE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY,
};

/* All that is taken from the host, if it is there. Of /etc, only what holds no secret. */
static const struct {
    const char *pattern;
    unsigned attributes;
} host_paths[] = {
    { "/{usr,bin,sbin,lib,lib32,lib64}", READ_ONLY },
    { "/etc/{alternatives,fonts,ld.so.cache,mime.types,protocols,python3.*,services,ssl/certs}",
      READ_ONLY },
    { "/dev/{null,zero,full,random,urandom,tty}", DEVICE },
};

/* For login shells. Debian's would take the session's Python off the PATH. */
static const char profile[] =
    "export LOGNAME=user HISTFILE=/tmp/.bash_history\n"
    "[ -n \"$BASH\" ] && [ -n \"$PS1\" ] && PS1='\\u@\\h:\\w\\$ '\n"
    "sudo() {\n"
    "    echo 'warmcell: sudo is not supported: a sandbox has no root, and its system is"
    " read-only' >&2\n"
    "    return 1\n"
    "}\n";

static const struct entry {
    enum { FOLDER, LINK, TEXT } kind;
    const char *path, *content;
} own_entries[] = {
    { FOLDER, ROOTFS_WORKSPACE, NULL },
    { FOLDER, "/tmp", NULL },
    { FOLDER, SAVES_FOLDER, NULL },
    { FOLDER, PACKAGES_FOLDER, NULL },
    { FOLDER, "/proc", NULL },
    { FOLDER, "/dev/pts", NULL },
    { LINK, "/dev/ptmx", "pts/ptmx" },
    { LINK, "/dev/shm", "/run/shm" },
    { LINK, "/dev/fd", "/proc/self/fd" },
    { LINK, "/dev/stdin", "/proc/self/fd/0" },
    { LINK, "/dev/stdout", "/proc/self/fd/1" },
    { LINK, "/dev/stderr", "/proc/self/fd/2" },
    { LINK, "/var/tmp", "/tmp" },
    { LINK, "/sys/devices/system/cpu/online", ROOTFS_CPU_LIST },
    { LINK, "/etc/localtime", "/usr/share/zoneinfo/Etc/UTC" },
    { LINK, "/etc/mtab", "/proc/self/mounts" },
    { LINK, "/etc/os-release", "/usr/lib/os-release" },
    { TEXT, "/etc/passwd",
      "user:x:1000:1000::" ROOTFS_WORKSPACE ":/bin/bash\n"
      "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n" },
    { TEXT, "/etc/group", "user:x:1000:\nnogroup:x:65534:\n" },
    { TEXT, "/etc/gitconfig", "[user]\nname = user\nemail = user@warmcell.invalid\n" },
    { TEXT, "/etc/hosts", "127.0.0.1 localhost warmcell\n::1 localhost\n" },
    { TEXT, "/etc/profile", profile },
    { TEXT, "/etc/nsswitch.conf",
      "passwd: files\ngroup: files\nhosts: files\nprotocols: files\nservices: files\n" },
};

/* These describe the host, or its user's keys, whatever the namespace. */
static const char *const masked_paths[] = { "/proc/cmdline", "/proc/keys", "/proc/key-users" };

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

bool rootfs_exposes(const char *path, const struct template *template)
{
    bool exposed = lies_in(path, template->python_env);
    for (size_t i = 0; i < template->data_count; i++)
        exposed |= lies_in(path, template->data[i].path) || lies_in(template->data[i].path, path);
    for (size_t i = 0; i < LENGTH(host_paths); i++) {
        glob_t found = { 0 };
        glob(host_paths[i].pattern, GLOB_BRACE, NULL, &found);
        for (size_t k = 0; k < found.gl_pathc; k++) {
            OWNED_STRING folder = realpath(found.gl_pathv[k], NULL);
            exposed |= folder != NULL && lies_in(path, folder);
        }
        globfree(&found);
    }
    return exposed;
}

/* `path` is absolute, and is made beneath the working directory. */
static bool make_entry(const struct entry *entry, struct error *err)
{
    OWNED_STRING path = xasprintf(".%s", entry->path);
    for (char *slash = path + 1; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot create the parent of %s", entry->path);
    }

    bool made;
    if (entry->kind == TEXT) {
        OWNED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        made = fd >= 0 && fd_write_all(fd, entry->content, strlen(entry->content));
    } else {
        made = (entry->kind == LINK ? symlink(entry->content, path) : mkdir(path, 0755)) == 0;
    }
    return made || fail_errno(err, "cannot create %s", entry->path);
}

static bool attach(int tree_fd, const char *path, unsigned attributes, struct error *err)
{
    struct stat status;
    if (fstat(tree_fd, &status) < 0)
        return fail_errno(err, "cannot inspect the source of %s", path);
    if (!make_entry(&(struct entry){ S_ISDIR(status.st_mode) ? FOLDER : TEXT, path, "" }, err))
        return false;

    struct mount_attr change = { .attr_set = attributes, .propagation = MS_PRIVATE };
    if (move_mount(tree_fd, "", AT_FDCWD, path + 1, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        mount_setattr(AT_FDCWD, path + 1, AT_RECURSIVE, &change, sizeof change) < 0)
        return fail_errno(err, "cannot mount %s", path);
    return true;
}

static bool take_from_host(const char *path, unsigned attributes, struct error *err)
{
    /* With a merged /usr, /bin and its like are links into it, and cost no mount. */
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof target - 1) > 0 && strncmp(target, "usr/", 4) == 0)
        return make_entry(&(struct entry){ LINK, path, target }, err);

    OWNED_FD tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0)
        return errno == ENOENT || fail_errno(err, "cannot take %s from the host", path);
    return attach(tree, path, attributes, err);
}

static bool populate(int first_source_fd, char *const *places, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < LENGTH(host_paths); i++) {
        glob_t found = { 0 };
        glob(host_paths[i].pattern, GLOB_BRACE, NULL, &found);
        for (size_t k = 0; ok && k < found.gl_pathc; k++)
            ok = take_from_host(found.gl_pathv[k], host_paths[i].attributes, err);
        globfree(&found);
    }
    for (int i = 0; ok && places[i] != NULL; i++)
        ok = attach(first_source_fd + i, places[i],
                    strcmp(places[i], ROOTFS_SESSIONS) == 0 ? WRITABLE : READ_ONLY, err);
    for (size_t i = 0; ok && i < LENGTH(own_entries); i++)
        ok = make_entry(&own_entries[i], err);

    /* Unless the operator has given others. */
    if (ok && access("." ROOTFS_AUTHORITIES, F_OK) < 0)
        ok = make_entry(
            &(struct entry){ LINK, ROOTFS_AUTHORITIES, "/etc/ssl/certs/ca-certificates.crt" }, err);

    const char *links[] = { ROOTFS_WORKSPACE_LINKS };
    for (size_t i = 0; ok && i < LENGTH(links); i++)
        ok = make_entry(&(struct entry){ LINK, links[i], ROOTFS_WORKSPACE }, err);
    return ok;
}

/* A new /proc must keep access times in the same way as the one that is in sight. */
static unsigned proc_attributes(void)
{
    struct statvfs old = { .f_flag = ST_RELATIME };
    statvfs("/proc", &old);
    return WRITABLE | MOUNT_ATTR_NOEXEC | (old.f_flag & ST_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0) |
           (old.f_flag & ST_NOATIME    ? MOUNT_ATTR_NOATIME
            : old.f_flag & ST_RELATIME ? MOUNT_ATTR_RELATIME
                                       : MOUNT_ATTR_STRICTATIME);
}

/* Detached, or -1. Linux allows it only while an unobstructed one is in sight. */
static int create_proc(void)
{
    OWNED_FD context = fsopen("proc", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, proc_attributes());
}

bool rootfs_build(int first_source_fd, char *const *places, struct error *err)
{
    /* Any folder will do as the building site: the sources are already in hand. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("warmcell", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0 ||
        chdir("/tmp") < 0)
        return fail_errno(err, "cannot mount an empty root");
    if (!populate(first_source_fd, places, err))
        return false;

    OWNED_FD proc = create_proc();
    if (proc < 0 || move_mount(proc, "", AT_FDCWD, "proc", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "cannot mount /proc (in a container, the host's must be unmasked)");

    struct mount_attr read_only = { .attr_set = READ_ONLY };
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
        mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof read_only) < 0)
        return fail_errno(err, "cannot leave the host's root");
    return true;
}

static bool mount_run(unsigned long flags, int64_t bytes)
{
    char options[64];
    snprintf(options, sizeof options, "mode=755,nr_inodes=16384,size=%" PRId64, bytes);
    return mount("run", "/run", "tmpfs", MS_NOSUID | MS_NODEV | flags, options) == 0;
}

static bool replace_sessions_with_run(int64_t bytes, struct error *err)
{
    if (umount2(ROOTFS_SESSIONS, MNT_DETACH) < 0)
        return fail_errno(err, "cannot hide the sessions' folders");
    if (!mount_run(0, bytes) || mkdir("/run/shm", 0755) < 0)
        return fail_errno(err, "cannot mount /run");
    return true;
}

static bool replace_proc(struct error *err)
{
    OWNED_FD proc = create_proc();
    if (proc < 0 || umount2("/proc", MNT_DETACH) < 0 ||
        move_mount(proc, "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "cannot mount /proc");

    for (size_t i = 0; i < LENGTH(masked_paths); i++)
        if (mount("/dev/null", masked_paths[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return fail_errno(err, "cannot mask %s", masked_paths[i]);
    return true;
}

bool rootfs_unmask_proc(struct error *err)
{
    for (size_t i = 0; i < LENGTH(masked_paths); i++)
        if (umount2(masked_paths[i], 0) < 0 && errno != ENOENT)
            return fail_errno(err, "cannot unmask %s", masked_paths[i]);
    return true;
}

/* Only the server can write to the folders above `part`, so no link can lie on the way. */
static bool bind_own(const char *folder, const char *part, const char *target, struct error *err)
{
    OWNED_STRING source = xasprintf(ROOTFS_SESSIONS "/%s/%s", folder, part);
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           fail_errno(err, "cannot mount %s", target);
}

/* Forked sessions share these files. */
static bool bind_shared(const char *folder, const char *part, const char *target,
                        unsigned attributes, struct error *err)
{
    struct mount_attr change = { .attr_set = READ_ONLY | attributes };
    return bind_own(folder, part, target, err) &&
           (mount_setattr(AT_FDCWD, target, 0, &change, sizeof change) == 0 ||
            fail_errno(err, "cannot make %s read-only", target));
}

bool rootfs_for_session(const char *folder, int64_t shared_memory_bytes, struct error *err)
{
    if (mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=16") < 0)
        return fail_errno(err, "cannot mount /dev/pts");
    return replace_proc(err) && bind_own(folder, "tmp", "/tmp", err) &&
           bind_own(folder, "home", ROOTFS_WORKSPACE, err) &&
           bind_shared(folder, "saves", SAVES_FOLDER, MOUNT_ATTR_NOEXEC, err) &&
           bind_shared(folder, "packages", PACKAGES_FOLDER, 0, err) &&
           replace_sessions_with_run(shared_memory_bytes, err);
}

bool rootfs_for_template(struct error *err)
{
    if (mount("tmp", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "size=256m") < 0)
        return fail_errno(err, "cannot mount /tmp");
    return replace_sessions_with_run(16 * MIB, err);
}

bool rootfs_resize_shared_memory(int64_t bytes, struct error *err)
{
    return mount_run(MS_REMOUNT, bytes) || fail_errno(err, "cannot resize /dev/shm");
}
