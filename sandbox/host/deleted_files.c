#include "sandbox/host/deleted_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <search.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"

/* Thousands of threads can each show thousands of descriptors. */
enum { PATIENCE_US = 1000000 };

struct search {
    dev_t device;
    bool thorough;
    void *counted; /* Inodes. */
    int64_t bytes;
    long first_threads[4]; /* Each with a table of its own. */
    size_t first_count;
    unsigned closed_threads;
    bool evasive;
};

static int compare_inodes(const void *a, const void *b)
{
    ino_t left = *(const ino_t *)a;
    ino_t right = *(const ino_t *)b;
    return (left > right) - (left < right);
}

static bool was_counted(struct search *search, ino_t inode)
{
    return tfind(&inode, &search->counted, compare_inodes) != NULL;
}

static void count_file(struct search *search, const struct stat *file)
{
    if (file->st_nlink > 0 || file->st_dev != search->device || was_counted(search, file->st_ino))
        return;
    ino_t *inode = xcalloc(1, sizeof *inode);
    *inode = file->st_ino;
    tsearch(inode, &search->counted, compare_inodes);
    search->bytes += file->st_blocks * S_BLKSIZE;
}

static bool has_queued_descriptors(long thread, const char *fd)
{
    char text[512];
    OWNED_STRING path = xasprintf("/proc/%ld/fdinfo/%s", thread, fd);
    return file_read(AT_FDCWD, path, text, sizeof text) && strstr(text, "scm_fds: ") != NULL &&
           strstr(text, "scm_fds: 0") == NULL;
}

/* A line of `maps` is "addresses mode offset major:minor inode path". */
static bool maps_uncounted_file(struct search *search, long thread)
{
    OWNED_STRING path = xasprintf("/proc/%ld/maps", thread);
    OWNED_STRING device = xasprintf("%02x:%02x", major(search->device), minor(search->device));
    FILE *maps = fopen(path, "re");
    if (maps == NULL)
        return false;
    bool found = false;
    OWNED_STRING line = NULL;
    for (size_t capacity = 0; !found && getline(&line, &capacity, maps) > 0;) {
        struct slice rest = slice_of(line);
        for (int skipped = 0; skipped < 3; skipped++)
            slice_split(&rest, ' ');

        /* The system's own libraries are deleted by every upgrade. */
        found = slice_is(slice_split(&rest, ' '), device) &&
                strstr(rest.data, " (deleted)\n") != NULL &&
                strncmp(rest.data + strcspn(rest.data, "/"), "/usr/", 5) != 0 &&
                strncmp(rest.data + strcspn(rest.data, "/"), "/opt/", 5) != 0 &&
                !was_counted(search, strtoull(rest.data, NULL, 10));
    }
    fclose(maps);
    return found;
}

/* Under gVisor, dozens of threads share one table of hundreds of descriptors. */
static bool has_new_table(struct search *search, long thread)
{
    for (size_t i = 0; i < search->first_count; i++)
        if (syscall(SYS_kcmp, search->first_threads[i], thread, KCMP_FILES, 0UL, 0UL) == 0)
            return false;
    if (search->first_count < LENGTH(search->first_threads))
        search->first_threads[search->first_count++] = thread;
    return true;
}

static void search_thread(struct search *search, long thread)
{
    OWNED_STRING path = xasprintf("/proc/%ld/fd", thread);
    bool is_new = has_new_table(search, thread);
    OWNED_DIR dir = is_new ? dir_open(AT_FDCWD, path) : NULL;
    search->closed_threads += is_new && dir == NULL && errno == EACCES;
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) < 0)
            continue;
        count_file(search, &file);
        if (search->thorough && S_ISSOCK(file.st_mode))
            search->evasive |= has_queued_descriptors(thread, entry->d_name);
    }
    if (search->thorough)
        search->evasive |= maps_uncounted_file(search, thread);
}

int64_t deleted_files_measure(const struct cgroup_tree *tree, const char *cgroup, dev_t device,
                              bool *evasive)
{
    FILE *threads = cgroup_open_threads(tree, cgroup);
    if (threads == NULL)
        return 0;

    struct search search = { .device = device, .thorough = evasive != NULL };
    int64_t deadline_us = clock_thread_us() + PATIENCE_US;
    for (char line[32];
         clock_thread_us() < deadline_us && fgets(line, sizeof line, threads) != NULL;)
        search_thread(&search, strtol(line, NULL, 10));

    /* Init is always closed to us. */
    if (evasive != NULL)
        *evasive = search.evasive || search.closed_threads > 1 || !feof(threads);
    tdestroy(search.counted, free);
    fclose(threads);
    return search.bytes;
}
