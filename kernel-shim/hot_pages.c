#include "kernel-shim/hot_pages.h"

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel-shim/heap.h"

#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

static struct {
    char *pages[1024];
    size_t count, page_bytes;
} hot;

static void note_copied(int pagemap_fd, struct heap_range range)
{
    uint64_t entries[512];
    char *page = range.start - (uintptr_t)range.start % hot.page_bytes;
    while (page < range.end) {
        off_t offset = (off_t)((uintptr_t)page / hot.page_bytes * sizeof *entries);
        if (pread(pagemap_fd, entries, sizeof entries, offset) != sizeof entries)
            return;
        for (size_t i = 0; i < LENGTH(entries) && page < range.end; i++, page += hot.page_bytes)
            if ((entries[i] & PAGEMAP_EXCLUSIVE) != 0 && hot.count < LENGTH(hot.pages))
                hot.pages[hot.count++] = page;
    }
}

/* It would hold the whole heap for good if it outlived its parent. */
static pid_t fork_sharer(void)
{
    pid_t parent = getpid();
    pid_t sharer = _Fork();
    if (sharer != 0)
        return sharer;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        pause();
    _exit(0);
}

void hot_pages_learn(void (*rehearse)(void))
{
    OWNED_FD pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    pid_t sharer = pagemap >= 0 ? fork_sharer() : -1;
    if (sharer < 0)
        return;

    rehearse();
    hot.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    for (enum heap_part part = 0; part < HEAP_PART_COUNT; part++)
        note_copied(pagemap, heap_range(part));
    kill(sharer, SIGKILL);
    waitpid(sharer, NULL, 0);
}

void hot_pages_copy(bool (*is_needed_elsewhere)(void))
{
    enum { PAGES_PER_LOOK = 8 };
    for (size_t i = 0; i < hot.count && (i % PAGES_PER_LOOK != 0 || !is_needed_elsewhere()); i++)
        (void)madvise(hot.pages[i], hot.page_bytes, MADV_POPULATE_WRITE);
}
