#include "sandbox/host/deleted_files.h"

#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"

/* Thousands of threads can each show thousands of descriptors. */
enum { PATIENCE_US = 1000000 };

static int compare_inodes(const void *a, const void *b)
{
    ino_t left = *(const ino_t *)a;
    ino_t right = *(const ino_t *)b;
    return (left > right) - (left < right);
}

static int64_t measure_thread(long thread, dev_t device, void **counted)
{
    int64_t bytes = 0;
    OWNED_STRING path = xasprintf("/proc/%ld/fd", thread);
    OWNED_DIR dir = dir_open(AT_FDCWD, path);
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) < 0 || file.st_nlink > 0 ||
            file.st_dev != device || tfind(&file.st_ino, counted, compare_inodes) != NULL)
            continue;
        ino_t *inode = xcalloc(1, sizeof *inode);
        *inode = file.st_ino;
        tsearch(inode, counted, compare_inodes);
        bytes += file.st_blocks * S_BLKSIZE;
    }
    return bytes;
}

int64_t deleted_files_measure(const struct cgroup_tree *tree, const char *cgroup, dev_t device)
{
    FILE *threads = cgroup_open_threads(tree, cgroup);
    if (threads == NULL)
        return 0;

    void *counted = NULL;
    int64_t bytes = 0;
    int64_t deadline_us = clock_now_us() + PATIENCE_US;
    for (char line[32]; clock_now_us() < deadline_us && fgets(line, sizeof line, threads) != NULL;)
        bytes += measure_thread(strtol(line, NULL, 10), device, &counted);
    tdestroy(counted, free);
    fclose(threads);
    return bytes;
}
