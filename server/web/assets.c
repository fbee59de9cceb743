#include "server/web/assets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "server/config/installation.h"

static struct {
    struct asset {
        char *path;
        struct slice bytes;
    } * all;
    size_t count;
} assets;

static bool load_file(int folder_fd, const char *prefix, const char *name)
{
    struct stat status;
    OWNED_FD fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return true;

    size_t length = (size_t)status.st_size;
    const char *data = length > 0 ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (data == MAP_FAILED)
        return false;
    assets.all = xreallocarray(assets.all, assets.count + 1, sizeof *assets.all);
    assets.all[assets.count++] =
        (struct asset){ xasprintf("%s%s", prefix, name), { data, length } };
    return true;
}

static bool load_folder(const char *top, const char *prefix, struct error *err)
{
    OWNED_STRING path = xasprintf("%s/" ASSETS_FOLDER "/%s", top, prefix);
    OWNED_DIR dir = dir_open(AT_FDCWD, path);
    if (dir == NULL)
        return errno == ENOENT || fail_errno(err, "cannot read %s", path);
    for (const struct dirent *entry; (entry = dir_next(dir)) != NULL;)
        if (!load_file(dirfd(dir), prefix, entry->d_name))
            return fail_errno(err, "cannot read %s%s", path, entry->d_name);
    return true;
}

bool assets_load(struct error *err)
{
    OWNED_STRING top = installation_folder(err);
    return top != NULL && load_folder(top, "", err) && load_folder(top, "assets/", err);
}

struct slice assets_find(const char *path)
{
    for (size_t i = 0; i < assets.count; i++)
        if (strcmp(assets.all[i].path, path) == 0)
            return assets.all[i].bytes;
    return (struct slice){ 0 };
}
