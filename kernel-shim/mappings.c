#include "kernel-shim/mappings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/log.h"

#define LARGEST_SETTLED_BYTES (16 * MIB) /* Anything larger is no library's. */

/* "start-end rwxp offset device inode path" */
static struct mapping parse_heading(struct slice line)
{
    struct slice range = slice_split(&line, ' ');
    struct slice mode = slice_split(&line, ' ');
    slice_split(&line, ' ');
    slice_split(&line, ' ');

    struct mapping mapping = { .has_file = !slice_is(slice_split(&line, ' '), "0") };
    if (mode.length != 4 ||
        sscanf(range.data, "%p-%p", (void **)&mapping.start, (void **)&mapping.end) != 2)
        return (struct mapping){ 0 };
    mapping.protection = (mode.data[0] == 'r' ? PROT_READ : 0) |
                         (mode.data[1] == 'w' ? PROT_WRITE : 0) |
                         (mode.data[2] == 'x' ? PROT_EXEC : 0);
    return mapping;
}

struct mapping *mappings_list(size_t *count)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    struct mapping *list = NULL;
    OWNED_STRING line = NULL;
    size_t capacity = 0;
    *count = 0;
    while (file != NULL && getline(&line, &capacity, file) > 0) {
        struct slice value = slice_of(line);
        struct slice key = slice_split(&value, ' ');
        if (memchr(key.data, ':', key.length) == NULL) {
            list = xreallocarray(list, *count + 1, sizeof *list);
            list[(*count)++] = parse_heading(slice_of(line));
        } else if (list != NULL && slice_is(key, "Anonymous:")) {
            list[*count - 1].is_written = strtol(value.data, NULL, 10) > 0;
        } else if (list != NULL && slice_is(key, "VmFlags:")) {
            list[*count - 1].is_shared = strstr(line, " sh ") != NULL;
        }
    }
    if (file != NULL)
        fclose(file);
    return list;
}

/* Between its two calls, nothing may write to the mapping, which could be libc's or our own. */
static void settle(int fd, struct mapping mapping)
{
    size_t length = (size_t)(mapping.end - mapping.start);
    off_t offset = lseek(fd, 0, SEEK_CUR);
    if (length > LARGEST_SETTLED_BYTES || write(fd, mapping.start, length) != (ssize_t)length)
        return;
    if (mmap(mapping.start, length, mapping.protection, MAP_PRIVATE | MAP_FIXED, fd, offset) ==
        MAP_FAILED)
        die("template: cannot map a library's data again: %m");
}

void mappings_settle(void)
{
    OWNED_FD fd = memfd_create("libraries", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return;
    size_t count;
    struct mapping *list = mappings_list(&count);
    for (size_t i = 0; i < count; i++)
        if (list[i].has_file && list[i].is_written && (list[i].protection & PROT_EXEC) == 0)
            settle(fd, list[i]);
    free(list);
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        die("template: cannot seal the libraries' data: %m");
}
