#include "kernel-shim/module.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-shim/heap.h"

#ifndef MADV_COLLAPSE
/* From Linux 6.1. Unlike MADV_HUGEPAGE, it leaves no mark that forks inherit. */
#define MADV_COLLAPSE 25
#endif

#define HUGE_PAGE_BYTES (2 * MIB)
#define ARENA_BYTES (1 * MIB)
#define RESERVED_BYTES (1024 * MIB)
#define MOST_PLUGGED_BYTES (4 * MIB) /* Of each size. */

/* Python's own arenas would lie among the libraries, too scattered to fill a huge page. */
static struct {
    PyObjectArenaAllocator usual;
    char *start, *next, *end;
    void *spare; /* Each free one begins with the address of the next. */
    char *malloc_start;
} heap;

static void *take_arena(void *context, size_t bytes)
{
    if (bytes != ARENA_BYTES || (heap.spare == NULL && heap.next == heap.end))
        return heap.usual.alloc(heap.usual.ctx, bytes);
    void *arena = heap.spare != NULL ? heap.spare : heap.next;
    if (arena == heap.spare)
        heap.spare = *(void **)arena;
    else
        heap.next += bytes;
    return arena;
}

static void return_arena(void *context, void *arena, size_t bytes)
{
    if ((uintptr_t)arena - (uintptr_t)heap.start >= (uintptr_t)(heap.end - heap.start)) {
        heap.usual.free(heap.usual.ctx, arena, bytes);
        return;
    }
    *(void **)arena = heap.spare;
    heap.spare = arena;
}

static char *align_up(char *address)
{
    return address + (-(uintptr_t)address & (HUGE_PAGE_BYTES - 1));
}

void heap_begin(void)
{
    heap.malloc_start = sbrk(0);
    char *space = mmap(NULL, RESERVED_BYTES + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space != MAP_FAILED) {
        heap.start = heap.next = align_up(space);
        heap.end = heap.start + RESERVED_BYTES;
    }
    PyObject_GetArenaAllocator(&heap.usual);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){ NULL, take_arena, return_arena });
}

/* Python serves each size from pools of its own. Most of a pool in a row means no gaps are left. */
static void plug_objects(size_t size)
{
    enum { POOL_BYTES = 16 * KIB };
    uintptr_t previous = 0;
    for (size_t plugged = 0, run = 0; plugged < MOST_PLUGGED_BYTES && run < POOL_BYTES * 7 / 8;
         plugged += size) {
        uintptr_t plug = (uintptr_t)PyObject_Malloc(size);
        run = plug - previous == size ? run + size : 0;
        previous = plug;
    }
}

/* It takes from the top of its heap only when no gap will do. */
static void plug_malloc(size_t size, uintptr_t top)
{
    static void *latest; /* Each plug begins with the address of the one before. */
    for (size_t plugged = 0; plugged < MOST_PLUGGED_BYTES; plugged += size) {
        void **plug = xreallocarray(NULL, 1, size);
        *plug = latest;
        latest = plug;
        if ((uintptr_t)plug >= top)
            return;
    }
}

void heap_plug_holes(void)
{
    enum { STEP = 16, LARGEST_OBJECT = 512, LARGEST_GAP = 4 * KIB };
    for (size_t size = STEP; size <= LARGEST_OBJECT; size += STEP)
        plug_objects(size);
    uintptr_t top = (uintptr_t)sbrk(0) - mallinfo2().keepcost;
    for (size_t size = LARGEST_GAP; size >= STEP; size -= size > KIB ? KIB : STEP)
        plug_malloc(size, top);
}

static void collapse(char *start, const char *end)
{
    for (char *page = align_up(start); page + HUGE_PAGE_BYTES <= end; page += HUGE_PAGE_BYTES)
        (void)madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE);
}

void heap_finish(void)
{
    /* The usual way to free an arena is munmap, which suits ours too. */
    PyObject_SetArenaAllocator(&heap.usual);
    if (heap.start != NULL) {
        munmap(heap.next, (size_t)(heap.end - heap.next));
        collapse(heap.start, heap.next);
    }
    collapse(heap.malloc_start, sbrk(0));
    while (heap.spare != NULL)
        munmap(take_arena(NULL, ARENA_BYTES), ARENA_BYTES);
}
