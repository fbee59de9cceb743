#include "server/workspace/listing.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/protocol.h"
#include "server/limits/limits.h"
#include "server/workspace/workspace.h"

struct walk {
    struct listing *listing;
    struct buffer path;
    size_t root_length;
    int64_t names_left; /* A session over its limit on files must not take the server's memory. */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The names from `first` on, sorted. */
static char **read_names(struct walk *walk, DIR *dir, const char *first, size_t *count)
{
    char **names = NULL;
    size_t capacity = 0;
    *count = 0;
    for (struct dirent *entry; walk->names_left > 0 && (entry = dir_next(dir)) != NULL;) {
        if (strcmp(entry->d_name, first) < 0)
            continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 64;
            names = xreallocarray(names, capacity, sizeof *names);
        }
        names[(*count)++] = xstrdup(entry->d_name);
        walk->names_left--;
    }
    if (names != NULL)
        qsort(names, *count, sizeof *names, compare_names);
    return names;
}

static bool matches(const struct walk *walk, const char *name)
{
    const char *glob = walk->listing->glob;
    if (glob == NULL)
        return true;
    while (strncmp(glob, "**/", 3) == 0)
        glob += 3;
    return fnmatch(glob, strchr(glob, '/') != NULL ? walk->path.data + walk->root_length : name,
                   0) == 0;
}

static void add_entry(struct walk *walk, const struct stat *status)
{
    struct listing *listing = walk->listing;
    if (listing->count == listing->most) {
        listing->has_more = true;
        return;
    }
    mode_t mode = status->st_mode;
    listing->entries[listing->count++] = (struct listing_entry){
        .path = xstrdup(walk->path.data),
        .type = S_ISREG(mode)   ? "file"
                : S_ISDIR(mode) ? "directory"
                : S_ISLNK(mode) ? "symlink"
                                : "other",
        .size = S_ISREG(mode) ? status->st_size : 0,
        .modified_ms = timespec_ms(status->st_mtim),
    };
}

/* The path in hand is empty or ends in a slash. `after` is what is left of the cursor here. */
static void walk_folder(struct walk *walk, DIR *dir, struct slice after, int depth)
{
    struct slice part = slice_split(&after, '/');
    OWNED_STRING last_listed = xstrndup(part.data, part.length);
    size_t count;
    char **names = read_names(walk, dir, last_listed, &count);
    size_t length = walk->path.length;

    for (size_t i = 0; i < count; i++) {
        OWNED_STRING name = names[i];
        struct stat status;
        if (walk->listing->has_more || fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool listed_before = strcmp(name, last_listed) == 0;
        buffer_truncate(&walk->path, length);
        buffer_puts(&walk->path, name);
        if (!listed_before && matches(walk, name))
            add_entry(walk, &status);

        if (walk->listing->recursive && S_ISDIR(status.st_mode) && depth < PATH_MAX_DEPTH &&
            depth != walk->listing->most_depth && walk->path.length < PATH_MAX_BYTES) {
            OWNED_DIR child = dir_open(dirfd(dir), name);
            buffer_puts(&walk->path, "/");
            if (child != NULL)
                walk_folder(walk, child, listed_before ? after : slice_of(""), depth + 1);
        }
    }
    free(names);
}

bool listing_read(struct listing *listing, const char *session, struct error *err)
{
    OWNED_FD fd = workspace_open_folder(session, listing->folder, err);
    if (fd < 0)
        return false;
    OWNED_DIR dir = dir_open(fd, ".");
    if (dir == NULL)
        return fail_errno(err, "cannot read a workspace folder");

    struct walk walk = { listing, .names_left = 2 * limits.max_files + 100000 };
    buffer_printf(&walk.path, "%s%s", listing->folder, listing->folder[0] != '\0' ? "/" : "");
    walk.root_length = walk.path.length;
    struct slice after =
        slice_of(listing->after != NULL ? listing->after : buffer_slice(&walk.path).data);
    bool fits = strncmp(after.data, buffer_slice(&walk.path).data, walk.root_length) == 0;
    if (fits) {
        listing->entries = xcalloc(listing->most, sizeof *listing->entries);
        walk_folder(&walk, dir,
                    listing->after != NULL ? slice_from(after, walk.root_length) : slice_of(""), 1);
    }
    buffer_drop(&walk.path);
    return fits ||
           fail(err, ERROR_INVALID_REQUEST, "that `cursor` is from a listing of another folder");
}

bool listing_turn_page(struct listing *listing, const char *session, struct error *err)
{
    OWNED_STRING last =
        listing->count > 0 ? xstrdup(listing->entries[listing->count - 1].path) : NULL;
    listing_drop(listing);
    listing->entries = NULL;
    listing->count = 0;
    listing->has_more = false;
    listing->after = last;
    bool ok = listing_read(listing, session, err);
    listing->after = NULL;
    return ok;
}

void listing_drop(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].path);
    free(listing->entries);
}
