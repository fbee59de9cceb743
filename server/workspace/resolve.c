#include "server/workspace/resolve.h"

#include "sandbox/paths.h"
#include "sandbox/protocol.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

/* Over all the links of one path, so a loop ends too. */
enum { MAX_STEPS = PATH_MAX_DEPTH + 256 };

#define REACH "only " ROOTFS_WORKSPACE " and " PATH_TMP " can be reached, except by a command"

static bool strip(const char **path, const char *folder)
{
    bool inside = path_lies_in(*path, folder);
    if (inside)
        *path += strlen(folder);
    return inside;
}

/* Takes a tree, or one of the sandbox's own links to it, off *path. NULL if there is neither. */
static const char *take_tree(const char **path)
{
    static const char *const homes[] = { ROOTFS_WORKSPACE, ROOTFS_WORKSPACE_LINKS };
    for (size_t i = 0; i < LENGTH(homes); i++)
        if (strip(path, homes[i]))
            return ROOTFS_WORKSPACE;
    return strip(path, PATH_TMP) || strip(path, "/var" PATH_TMP) ? PATH_TMP : NULL;
}

static bool make_normal(const char *clean, char **out, struct error *err)
{
    const char *rest = clean;
    const char *tree = take_tree(&rest);
    if (tree == NULL)
        return fail(err, ERROR_INVALID_PATH, "\"%.200s\" is out of reach: " REACH,
                    clean[0] != '\0' ? clean : "/");
    OWNED_STRING relative = NULL;
    if (!path_normalize(slice_of(rest + (rest[0] == '/')), &relative, err))
        return false;
    *out = strcmp(tree, PATH_TMP) == 0 ? xasprintf(PATH_TMP "%s", rest) : string_take(&relative);
    return true;
}

/* The root is the empty path. True if it went down. */
static bool step(struct buffer *path, struct slice part)
{
    if (part.length == 0 || slice_is(part, "."))
        return false;
    if (slice_is(part, "..")) {
        if (path->length > 0)
            buffer_truncate(path, (size_t)(path_name(path->data) - path->data) - 1);
        return false;
    }
    buffer_puts(path, "/");
    buffer_add(path, part);
    return true;
}

bool resolve_clean(const char *written, char **out, struct error *err)
{
    OWNED_BUFFER path = { 0 };
    if (written[0] != '/')
        buffer_puts(&path, ROOTFS_WORKSPACE);
    for (struct slice rest = slice_of(written + path_lies_in(written, "~")); rest.length > 0;)
        step(&path, slice_split(&rest, '/'));

    OWNED_STRING normal = NULL;
    if (!make_normal(buffer_slice(&path).data, &normal, err))
        return false;
    *out = buffer_take(&path);
    return true;
}

/* What the link at this path says, for the caller to free. NULL if there is none. */
static char *link_at(const char *session, const char *path)
{
    const char *rest = path;
    const char *tree = take_tree(&rest);
    if (tree == NULL || strcmp(path, tree) == 0)
        return NULL;
    if (rest[0] == '\0')
        return xstrdup(tree);
    return workspace_read_link(session, strcmp(tree, PATH_TMP) == 0 ? path : rest + 1);
}

bool resolve_links(const char *session, const char *clean, enum last_link last, char **out,
                   struct error *err)
{
    const char *within = clean;
    const char *tree = take_tree(&within);
    if (tree == NULL)
        return make_normal(clean, out, err);

    OWNED_BUFFER path = { 0 };
    OWNED_STRING ahead = xstrdup(within);
    buffer_puts(&path, tree);
    struct slice rest = slice_of(ahead);
    for (int steps = 0; rest.length > 0; steps++) {
        if (steps == MAX_STEPS)
            return fail(err, ERROR_INVALID_PATH,
                        "\"%.300s\" leads through a loop of links, or too many of them", clean);
        if (!step(&path, slice_split(&rest, '/')) || (rest.length == 0 && last == KEEP_LAST_LINK))
            continue;
        OWNED_STRING target = link_at(session, path.data);
        if (target == NULL)
            continue;
        step(&path, slice_of(".."));
        if (target[0] == '/')
            buffer_truncate(&path, 0);
        OWNED_STRING old = ahead;
        ahead = xasprintf("%s/%s", target, rest.data);
        rest = slice_of(ahead);
    }
    return make_normal(buffer_slice(&path).data, out, err) ||
           fail_within(err, "\"%.150s\" passes through a link", clean);
}

char *resolve_absolute(const char *normal)
{
    return path_is_in_tmp(normal)
               ? xstrdup(normal)
               : xasprintf(ROOTFS_WORKSPACE "%s%s", normal[0] != '\0' ? "/" : "", normal);
}
