#include "server/workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hex.h"

/* Each level holds a descriptor and a stack frame. */
enum { REMOVE_DEPTH = 32, MAX_FRUITLESS_PASSES = 8, MAX_PASSES = 100000 };

/* What lies too deep is moved up into `top_fd`, for the next pass, and counted in *lifted. */
static void empty_folder(DIR *dir, int top_fd, int depth, unsigned *lifted)
{
    for (struct dirent *entry; (entry = dir_next(dir)) != NULL;) {
        if (unlinkat(dirfd(dir), entry->d_name, 0) == 0 || errno != EISDIR)
            continue;
        if (depth == REMOVE_DEPTH) {
            char name[33];
            random_hex(name, sizeof name - 1);
            *lifted += renameat(dirfd(dir), entry->d_name, top_fd, name) == 0;
            continue;
        }
        OWNED_DIR child = dir_open(dirfd(dir), entry->d_name);
        if (child != NULL)
            empty_folder(child, top_fd, depth + 1, lifted);
        unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
    }
}

bool tree_remove(int dir_fd, const char *name)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;

    /* Bounded, because a running cell can refill a folder for ever. */
    for (int fruitless = 0, passes = 0; fruitless < MAX_FRUITLESS_PASSES && passes < MAX_PASSES;
         passes++) {
        unsigned lifted = 0;
        OWNED_DIR top = dir_open(dir_fd, name);
        if (top != NULL)
            empty_folder(top, dirfd(top), 0, &lifted);
        if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return true;
        fruitless += lifted == 0;
    }
    return false;
}

void tree_empty(const char *path)
{
    OWNED_DIR dir = dir_open(AT_FDCWD, path);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;)
        tree_remove(dirfd(dir), entry->d_name);
}

static void measure(int dir_fd, const char *name, int depth, int64_t most_entries, bool by_share,
                    struct tree_size *size)
{
    /* What cannot be counted must not be free. */
    if (depth > TREE_MAX_DEPTH)
        size->entries = most_entries + 1;

    OWNED_DIR dir = dir_open(dir_fd, name);
    for (struct dirent *entry;
         dir != NULL && size->entries <= most_entries && (entry = dir_next(dir)) != NULL;) {
        struct stat status;
        if (fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool shared = by_share && !S_ISDIR(status.st_mode) && status.st_nlink > 1;
        size->bytes += status.st_blocks * S_BLKSIZE / (shared ? (int64_t)status.st_nlink : 1);
        size->entries++;
        if (S_ISDIR(status.st_mode))
            measure(dirfd(dir), entry->d_name, depth + 1, most_entries, by_share, size);
    }
}

void tree_measure(int dir_fd, const char *name, int64_t most_entries, struct tree_size *size)
{
    measure(dir_fd, name, 0, most_entries, true, size);
}

void tree_measure_alone(int dir_fd, const char *name, int64_t most_entries, struct tree_size *size)
{
    measure(dir_fd, name, 0, most_entries, false, size);
}
