#include "server/packages/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/hex.h"
#include "server/limits/limits.h"
#include "server/store/digest.h"
#include "server/store/state.h"
#include "server/workspace/tree.h"

struct cache {
    char name[DIGEST_HEX_DIGITS + 1];
    int64_t used_ns;
};

static char *home_of(const char *tenant)
{
    char name[DIGEST_HEX_DIGITS + 1];
    digest_hex(slice_of(tenant), name);
    return xasprintf(STATE_CACHES "/%s", name);
}

static char *loan_of(const char *installer)
{
    return xasprintf(STATE_SESSIONS "/%s/tmp/cache", installer);
}

void cache_lend(const char *tenant, const char *installer)
{
    OWNED_STRING home = home_of(tenant);
    OWNED_STRING loan = loan_of(installer);
    (void)rename(home, loan);
}

void cache_take_back(const char *tenant, const char *installer)
{
    OWNED_STRING home = home_of(tenant);
    OWNED_STRING loan = loan_of(installer);
    (void)mkdir(STATE_CACHES, 0700);
    (void)utimensat(AT_FDCWD, loan, NULL, AT_SYMLINK_NOFOLLOW);
    (void)rename(loan, home);
}

static int compare_latest_first(const void *a, const void *b)
{
    int64_t left = ((const struct cache *)a)->used_ns;
    int64_t right = ((const struct cache *)b)->used_ns;
    return (left < right) - (left > right);
}

/* It is moved away first, so that nobody borrows half of it. */
static void discard(int folder, const char *name)
{
    char unique[33];
    random_hex(unique, sizeof unique - 1);
    OWNED_STRING path = xasprintf(STATE_INCOMING "/%s", unique);
    if (renameat(folder, name, AT_FDCWD, path) == 0)
        (void)tree_remove(AT_FDCWD, path);
}

void cache_trim(void)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, STATE_CACHES);
    struct cache *caches = NULL;
    size_t count = 0;
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;) {
        struct stat status;
        if (fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        caches = xreallocarray(caches, count + 1, sizeof *caches);
        snprintf(caches[count].name, sizeof caches[count].name, "%s", entry->d_name);
        caches[count++].used_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    }
    if (count > 1)
        qsort(caches, count, sizeof *caches, compare_latest_first);

    int64_t left_bytes = mb_to_bytes(limits.package_cache_mb);
    for (size_t i = 0; i < count; i++) {
        struct tree_size size = { 0 };
        tree_measure_alone(dirfd(dir), caches[i].name, limits.max_files, &size);
        if (size.bytes <= left_bytes && size.entries <= limits.max_files / 2)
            left_bytes -= size.bytes;
        else
            discard(dirfd(dir), caches[i].name);
    }
    free(caches);
}
