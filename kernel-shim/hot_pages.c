#include "kernel-shim/hot_pages.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel-shim/mappings.h"

#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGEMAP_FILE (UINT64_C(1) << 61)

enum { PAGES_PER_LOOK = 16 };

/* In rows of neighbours, since each call to copy some costs half as much as a page does. */
static struct pages {
    struct row {
        char *start;
        size_t pages;
    } rows[2048];
    size_t count, copied;
} hot[HEAT_COUNT];

static void note(struct pages *pages, char *page)
{
    struct row *last = pages->count > 0 ? &pages->rows[pages->count - 1] : NULL;
    if (last != NULL && last->pages < PAGES_PER_LOOK &&
        last->start + last->pages * (size_t)getpagesize() == page)
        last->pages++;
    else if (pages->count < LENGTH(pages->rows))
        pages->rows[pages->count++] = (struct row){ page, 1 };
}

static void note_copied(struct pages *pages, int pagemap_fd, const struct mapping *mapping)
{
    uint64_t entries[512];
    size_t page_bytes = (size_t)getpagesize();
    for (char *page = mapping->start; page < mapping->end;) {
        off_t offset = (off_t)((uintptr_t)page / page_bytes * sizeof *entries);
        ssize_t length = pread(pagemap_fd, entries, sizeof entries, offset);
        if (length <= 0)
            return;
        for (size_t i = 0; i < length / sizeof *entries && page < mapping->end;
             i++, page += page_bytes)
            if ((entries[i] & (PAGEMAP_EXCLUSIVE | PAGEMAP_FILE)) == PAGEMAP_EXCLUSIVE)
                note(pages, page);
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

void hot_pages_learn(enum heat heat, void (*rehearse)(void))
{
    OWNED_FD pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return;
    size_t count;
    struct mapping *mappings = mappings_list(&count);
    pid_t sharer = fork_sharer();
    if (sharer > 0) {
        rehearse();
        for (size_t i = 0; i < count; i++)
            if (mappings[i].is_written)
                note_copied(&hot[heat], pagemap, &mappings[i]);
        kill(sharer, SIGKILL);
        waitpid(sharer, NULL, 0);
    }
    free(mappings);
}

void hot_pages_copy(enum heat heat, int fd, short events)
{
    struct pages *pages = &hot[heat];
    size_t i = pages->copied;
    while (i < pages->count && poll(&(struct pollfd){ fd, events, 0 }, 1, 0) == 0) {
        for (size_t done = 0; i < pages->count && done < PAGES_PER_LOOK; i++) {
            const struct row *row = &pages->rows[i];
            (void)madvise(row->start, row->pages * (size_t)getpagesize(), MADV_POPULATE_WRITE);
            done += row->pages;
        }
    }
    if (heat == HOT_AT_FIRST)
        pages->copied = i;
}
