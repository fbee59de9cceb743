#include "server/workspace/path.h"

#include <inttypes.h>
#include <limits.h>

#include "sandbox/paths.h"
#include "server/limits/limits.h"

static bool strip_root(struct slice *path, struct error *err)
{
    static const char *const roots[] = { ROOTFS_WORKSPACE, ROOTFS_WORKSPACE_LINKS };
    for (size_t i = 0; i < LENGTH(roots); i++) {
        size_t length = strlen(roots[i]);
        if (path->length >= length && memcmp(path->data, roots[i], length) == 0 &&
            (path->length == length || path->data[length] == '/')) {
            *path = slice_from(*path, length);
            return true;
        }
    }
    return fail(
        err, ERROR_INVALID_PATH,
        "that path is outside the workspace; use a relative one, or one under " ROOTFS_WORKSPACE);
}

bool path_normalize(struct slice text, char **out, struct error *err)
{
    if (slice_has(text, '\0'))
        return fail(err, ERROR_INVALID_PATH, "a path cannot hold a NUL character");
    if (text.length > 0 && text.data[0] == '/' && !strip_root(&text, err))
        return false;

    OWNED_BUFFER path = { 0 };
    for (int64_t depth = 0; text.length > 0;) {
        struct slice part = slice_split(&text, '/');
        if (part.length == 0 || slice_is(part, "."))
            continue;
        if (slice_is(part, ".."))
            return fail(err, ERROR_INVALID_PATH,
                        "a path cannot have \"..\" in it; write it from the workspace down");
        if (part.length > NAME_MAX)
            return fail(err, ERROR_INVALID_PATH,
                        "a name in that path is over %d bytes, which Linux does not allow",
                        NAME_MAX);
        if (++depth > limits.max_path_depth)
            return fail(err, ERROR_INVALID_PATH,
                        "that path has more than %" PRId64 " parts (max_path_depth)",
                        limits.max_path_depth);
        buffer_puts(&path, depth > 1 ? "/" : "");
        buffer_add(&path, part);
    }
    if (path.length > (size_t)limits.max_path_bytes)
        return fail(err, ERROR_INVALID_PATH, "that path is over %" PRId64 " bytes (max_path_bytes)",
                    limits.max_path_bytes);
    *out = buffer_take(&path);
    return true;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool path_is_in_tmp(const char *path)
{
    return path_lies_in(path, PATH_TMP);
}

bool path_is_tree(const char *path)
{
    return path_in_tree(path)[0] == '\0';
}

const char *path_in_tree(const char *path)
{
    if (!path_is_in_tmp(path))
        return path;
    path += strlen(PATH_TMP);
    return path + (path[0] == '/');
}

bool path_lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

char *path_join(const char *folder, const char *rest)
{
    return xasprintf("%s%s%s", folder, folder[0] != '\0' && rest[0] != '\0' ? "/" : "", rest);
}

const char *path_within(const char *folder, const char *path)
{
    return folder[0] != '\0' ? path + strlen(folder) + 1 : path;
}

bool path_link_stays_inside(const char *folder, const char *path, const char *target)
{
    int steps_up = 0;
    for (const char *at = path_within(folder, path); *at != '\0'; at++)
        steps_up += *at == '/';
    for (struct slice rest = slice_of(target); rest.length > 0 && steps_up >= 0;) {
        struct slice part = slice_split(&rest, '/');
        if (slice_is(part, ".."))
            steps_up--;
        else if (part.length > 0 && !slice_is(part, "."))
            steps_up = 0;
    }
    return target[0] != '\0' && target[0] != '/' && steps_up >= 0;
}
