#include "server/workspace/attributes.h"

#include <errno.h>
#include <sys/xattr.h>

#define NAMESPACE "user."

static bool explain(struct error *err)
{
    if (errno == ENOTSUP)
        return fail(err, ERROR_UNSUPPORTED,
                    "the server's file system has no extended attributes to keep metadata in");
    if (errno == ENOSPC || errno == E2BIG || errno == ERANGE)
        return fail(err, ERROR_INVALID_REQUEST,
                    "the metadata is more than the server's file system keeps with a file");
    return fail_errno(err, "cannot set an extended attribute");
}

bool attributes_write(int fd, struct slice pairs, struct error *err)
{
    while (pairs.length > 0) {
        struct slice name = slice_split(&pairs, '\0');
        struct slice value = slice_split(&pairs, '\0');
        if (fsetxattr(fd, name.data, value.data, value.length, 0) < 0)
            return explain(err);
    }
    return true;
}

typedef void attribute_handler(const char *name, struct slice value, void *context);

static void for_each(int fd, attribute_handler *handle, void *context)
{
    char names[ATTRIBUTES_MAX_BYTES], value[ATTRIBUTES_MAX_BYTES];
    ssize_t listed = flistxattr(fd, names, sizeof names);
    size_t room = sizeof value;
    for (struct slice rest = { names, listed > 0 ? (size_t)listed : 0 };
         rest.length > 0 && room > 0;) {
        const char *name = slice_split(&rest, '\0').data;
        ssize_t length = strncmp(name, NAMESPACE, strlen(NAMESPACE)) == 0
                             ? fgetxattr(fd, name, value, room)
                             : -1;
        if (length < 0)
            continue;
        room -= (size_t)length;
        handle(name, (struct slice){ value, (size_t)length }, context);
    }
}

static void add_pair(const char *name, struct slice value, void *pairs)
{
    buffer_append(pairs, name, strlen(name) + 1);
    buffer_add(pairs, slice_split(&value, '\0'));
    buffer_append(pairs, "", 1);
}

void attributes_read(int fd, struct buffer *pairs)
{
    for_each(fd, add_pair, pairs);
}

static void set_on(const char *name, struct slice value, void *fd)
{
    fsetxattr(*(int *)fd, name, value.data, value.length, 0);
}

void attributes_copy(int from_fd, int to_fd)
{
    for_each(from_fd, set_on, &to_fd);
}
